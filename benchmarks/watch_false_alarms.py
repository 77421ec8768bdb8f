"""Clean examples between false alarms, for many references, over streams far longer than them.

The population is a fixed set of real images, from which references and streams are drawn with
replacement. Each reference's run length is a mean over several runs, cut off at `CUT` times the
promise, so it is a lower bound.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from common import publish, trained

from layerwatch import Detector
from layerwatch.detectors.calibration import Calibration
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.window import read_window
from layerwatch.studies.streams import first_alarm

CUT = 3
CASES = [  # The promise, calibration size, references, runs.
    (1000, 120, 100, 5),
    (1000, 3000, 100, 5),
    (10_000, 600, 40, 2),
    (100_000, 600, 20, 1),
]


def run_length(fitted: FittedDetector, population: torch.Tensor, every: int) -> float:
    drawn = population[torch.randint(len(population), (CUT * every,))]
    return min(CUT * every, first_alarm(fitted, drawn, every))


def main() -> None:
    torch.manual_seed(0)
    subject, held_out = trained("cifar10")
    images = held_out.images[:16_000] / 255
    fitted = Detector(subject.model).fit(images[:1000]).fitted
    population = read_window(subject.network, fitted, images[1000:]).readings.tensors["evidence"]
    rows = []
    for every, size, references, runs in CASES:
        means = []
        for _ in range(references):
            clean = Calibration(population[torch.randint(len(population), (size,))])
            own = replace(fitted, calibration=clean)
            means.append(np.mean([run_length(own, population, every) for _ in range(runs)]))
        kept = np.mean(np.array(means) >= every)
        rows.append((every, size, references, runs, min(means), np.mean(means), kept))
    columns = ["promised", "calibration", "references", "runs"]
    publish("watch_false_alarms", pd.DataFrame(rows, columns=[*columns, "worst", "mean", "kept"]))


if __name__ == "__main__":
    main()
