"""Windows far larger than the reference, each against a fresh calibration set.

Against one calibration set such windows nearly all agree, so false_alarms.py sees few
independent trials of them. Needs a finished `--env=cifar10` run.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from common import publish, trained

from layerwatch.detectors.calibration import Calibration
from layerwatch.detectors.fitting import Fitting
from layerwatch.studies.grid import read_suite, reference_of
from layerwatch.studies.suite import CLEAN, Protocol, Suite

REFERENCE, WINDOW, REFITS, DRAWS = 200, 1000, 4, 500


def main() -> None:
    subject, data = trained("cifar10")
    study = Fitting.of({"default": {"method": "default"}})
    generator, p_values = np.random.default_rng(0), []
    for refit in range(REFITS):
        reference, pool = Protocol(REFERENCE).split(len(data), refit)
        readings, detectors = study.fit(
            subject.network, reference_of(subject, data.images[reference])
        )
        suite = Suite({CLEAN: data.images[pool[:4000]]}, data.labels, [])
        fitted, values = detectors["default"], read_suite(subject, suite, readings)
        evidence = fitted.reduce(values.versions["channels"][CLEAN])["evidence"]
        for _ in range(DRAWS):
            size = WINDOW + len(fitted.calibration)
            rows = evidence[generator.choice(len(evidence), size, replace=False)]
            fresh = replace(fitted, calibration=Calibration(rows[WINDOW:]))
            p_values.append(fresh.p_value(rows[:WINDOW], 1999))
    shares = {
        f"p<={level}": np.mean(np.array(p_values) <= level) for level in (0.001, 0.01, 0.05, 0.5)
    }
    publish("false_alarms_large_windows", pd.DataFrame([shares | {"windows": len(p_values)}]))


if __name__ == "__main__":
    main()
