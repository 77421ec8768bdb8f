"""What each part of the default method earns, on CIFAR-10's development split.

Each variant is scored fitted on all corruptions, and blind. Needs a finished `--env=cifar10` run.
"""

import pandas as pd
from common import configured_methods, publish, shifted

from layerwatch.detectors.fitting import Fitting
from layerwatch.studies import tables
from layerwatch.studies.grid import run_grid
from layerwatch.studies.suite import Protocol

BLIND = {name.partition("/")[2]: one for name, one in configured_methods().items() if "/" in name}
WITHOUT = {
    "nothing": {},
    "input summaries": {"input_summaries": False},
    "the recognizer": {"without_statistics": ["odds_move", "odds_tail"]},
    "tail statistics": {"without_statistics": ["odds_tail", "distance_tail"]},
    "move statistics": {"without_statistics": ["odds_move", "distance_move"]},
    "distances": {"without_statistics": ["distance_move", "distance_tail"]},
    "means": {"without_statistics": ["input_mean", "layer_mean"]},
    "class balance": {"without_statistics": ["class_balance"]},
}


def main() -> None:
    methods = {}
    for part, settings in WITHOUT.items():
        methods[part] = {"method": "default", **settings}
        for family, blind in BLIND.items():
            methods[f"{part}, blind/{family}"] = blind | settings
    protocol = Protocol(3000, 1, 10, 200, sizes=(10, 20, 50, 100, 200), seed=0)
    runs = run_grid(*shifted("cifar10", 6000), Fitting.of(methods), protocol)
    table = tables.summary(runs).rename(columns={"method": "without"})
    publish("ablation", pd.DataFrame(table[["without", "power", "false_alarms"]]))


if __name__ == "__main__":
    main()
