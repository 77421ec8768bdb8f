"""The default method's p-values on clean windows, over many refits.

Needs a finished `--env=cifar10` run.
"""

import numpy as np
import pandas as pd
from common import publish, trained

from layerwatch.detectors.fitting import Fitting
from layerwatch.studies.grid import read_suite, reference_of
from layerwatch.studies.suite import CLEAN, Protocol, Suite

REFITS = {200: 60, 1000: 20}
SIZES = (1, 2, 10, 100, 1000)
WINDOWS = 3000


def main() -> None:
    subject, data = trained("cifar10")
    study = Fitting.of({"default": {"method": "default"}})
    generator, values, rows = np.random.default_rng(0), None, []
    for reference_size, refits in REFITS.items():
        for refit in range(refits):
            reference, pool = Protocol(reference_size).split(len(data), refit)
            readings, detectors = study.fit(
                subject.network, reference_of(subject, data.images[reference])
            )
            if values is None:
                suite = Suite({CLEAN: data.images}, data.labels, [])
                values = read_suite(subject, suite, readings).versions["channels"][CLEAN]
            fitted = detectors["default"]
            evidence = fitted.reduce(values[pool])["evidence"]
            for size in SIZES:
                # Large windows against one reference are much alike, so fewer say as much.
                for _ in range(WINDOWS // refits // (1 if size < 100 else 5)):
                    window = evidence[generator.choice(len(pool), size, replace=False)]
                    rows.append((reference_size, size, refit, fitted.p_value(window, 1999)))
    runs = pd.DataFrame(rows, columns=["reference", "n", "refit", "p"])
    levels = {f"p<={level}": runs["p"] <= level for level in (0.001, 0.01, 0.05, 0.5)}
    runs = runs.assign(**levels)
    table = runs.groupby(["reference", "n"])[list(levels)].mean()
    table["windows"] = runs.groupby(["reference", "n"]).size()
    by_fit = runs.groupby(["reference", "n", "refit"])["p<=0.05"].mean().groupby(["reference", "n"])
    table["standard error at 0.05"] = by_fit.sem()
    for share in (0.1, 0.5, 0.9):
        table[f"fit at {share:.0%}"] = by_fit.quantile(share)
    publish("false_alarms", table.reset_index())


if __name__ == "__main__":
    main()
