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
from layerwatch.detectors.stream.sequential_test import Guarantee, SequentialTest
from layerwatch.detectors.window import read_window
from layerwatch.statistics.sequential import ShiryaevRoberts

CUT = 3
CASES = [  # The promise, calibration size, repeats of each frame, block, references, runs.
    (1000, 120, 1, 1, 100, 5),
    (1000, 3000, 1, 1, 100, 5),
    (10_000, 600, 1, 1, 40, 2),
    (100_000, 600, 1, 1, 20, 1),
    (1000, 3000, 10, 1, 20, 5),
    (1000, 3000, 10, 10, 20, 5),
]


def run_length(test: SequentialTest, population: torch.Tensor, repeats: int, longest: int) -> int:
    sums = ShiryaevRoberts.empty(test.bets)
    for rows in torch.arange(longest).split(1000):
        drawn = torch.randint(len(population), (len(rows) // repeats,)).repeat_interleave(repeats)
        sums, at = test.advance(sums, population[drawn], rows)
        if at is not None:
            return at + 1
    return longest


def main() -> None:
    torch.manual_seed(0)
    subject, held_out = trained("cifar10")
    images = held_out.images[:16_000] / 255
    fitted = Detector(subject.model).fit(images[:1000]).fitted
    population = read_window(subject.network, fitted, images[1000:]).readings.tensors["evidence"]
    rows = []
    for every, size, repeats, block, references, runs in CASES:
        means = []
        for _ in range(references):
            own = replace(
                fitted, calibration=Calibration(population[torch.randint(len(population), (size,))])
            )
            test = SequentialTest(own, Guarantee(every, block))
            means.append(
                np.mean([run_length(test, population, repeats, CUT * every) for _ in range(runs)])
            )
        kept = np.mean(np.array(means) >= every)
        rows.append(
            (every, size, repeats, block, references, runs, min(means), np.mean(means), kept)
        )
    columns = ["promised", "calibration", "repeats", "block", "references", "runs"]
    publish("watch_false_alarms", pd.DataFrame(rows, columns=[*columns, "worst", "mean", "kept"]))


if __name__ == "__main__":
    main()
