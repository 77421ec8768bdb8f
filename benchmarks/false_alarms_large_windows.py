"""Windows far larger than the reference, each against a fresh calibration set.

Against one calibration set such windows nearly all agree, so false_alarms.py sees few
independent trials of them. Needs a finished `--env=cifar10` run.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from common import publish, trained

from layerwatch.benchmark.grid import read_suite
from layerwatch.benchmark.study import Study
from layerwatch.benchmark.suite import CLEAN, Protocol, Suite

REFERENCE, WINDOW, REFITS, DRAWS = 200, 1000, 4, 500


def main() -> None:
    subject, data = trained("cifar10")
    study = Study.of({"default": {"method": "default"}})
    generator, p_values = np.random.default_rng(0), []
    for refit in range(REFITS):
        reference, pool = Protocol(REFERENCE).split(len(data), refit)
        readings, detectors = study.fit(subject, data.images[reference])
        suite = Suite({CLEAN: data.images[pool[:4000]]}, data.labels, [])
        aggregator = detectors["default"].aggregator
        evidence = aggregator.evidence(
            read_suite(subject, suite, readings).versions["channels"][CLEAN]
        )
        for _ in range(DRAWS):
            size = WINDOW + len(aggregator.calibration)
            rows = evidence[generator.choice(len(evidence), size, replace=False)]
            fresh = replace(aggregator, calibration=rows[WINDOW:])
            p_values.append(fresh.p_value(rows[:WINDOW], 1999, 0))
    shares = {
        f"p<={level}": np.mean(np.array(p_values) <= level) for level in (0.001, 0.01, 0.05, 0.5)
    }
    publish("false_alarms_large_windows", pd.DataFrame([shares | {"windows": len(p_values)}]))


if __name__ == "__main__":
    main()
