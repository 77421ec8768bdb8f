"""False alarms on news that comes in documents, with and without `groups`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from layerwatch.benchmark.grid import Values, evidence_of
from layerwatch.benchmark.study import Study
from layerwatch.benchmark.suite import CLEAN, Protocol
from layerwatch.benchmark.text_suite import TextSuite
from layerwatch.detectors.groups import as_units
from layerwatch.detectors.stages import Split
from layerwatch.models.translator import Translator

_BLOCKS_A_WINDOW = (1, 5, 25)


def document_false_alarms(
    translator: Translator,
    suite: TextSuite,
    study: Study,
    protocol: Protocol,
    values: Values,
    block: int,
    windows: int,
) -> pd.DataFrame:
    """`groups, window, n, runs, false_alarms` of the default method. A group is `block` lines.

    One detector is fitted on random blocks. For each window, the other blocks are dealt afresh
    between it and the calibration set, so that no one reference's luck decides.
    """
    news, method = suite.versions[CLEAN], study.methods["default"]
    lines = torch.arange(len(news) // block * block).view(-1, block)
    generator = np.random.default_rng([protocol.seed, 2])
    blocks = generator.permutation(len(lines))[: protocol.reference_size // block]
    reference = lines[blocks].flatten()
    split = Split(study.settings.seed, torch.arange(len(reference)) // block)
    alone = replace(study, methods={"default": method})
    fitted = alone.fit(translator, news[reference], values.of(reference), split)[1]["default"]
    evidence = evidence_of(fitted, values, CLEAN, lines.flatten()).unflatten(0, lines.shape)
    fitting = split.for_fitting(torch.arange(len(reference)))[::block].numpy()
    free = np.setdiff1d(np.arange(len(lines)), blocks[fitting])
    runs = []
    for count in (count for count in _BLOCKS_A_WINDOW if 2 * count < len(free)):
        for kind in ("scattered", "consecutive") if count > 1 else ("scattered",):
            for _ in range(windows):
                start = generator.integers(len(free) - count)
                scattered = generator.choice(free, count, replace=False)
                chosen = scattered if kind == "scattered" else free[start : start + count]
                others = generator.permutation(np.setdiff1d(free, chosen))[: (~fitting).sum()]
                plain = [evidence[some].flatten(0, 1) for some in (others, chosen)]
                grouped = as_units(*((rows, torch.arange(len(rows)) // block) for rows in plain))
                for groups, (calibration, window) in ((True, grouped), (False, plain)):
                    aggregator = replace(fitted.aggregator, calibration=calibration)  # type: ignore[type-var]
                    p_value = aggregator.p_value(window, protocol.permutations, protocol.seed)
                    runs.append((groups, kind, count * block, p_value <= study.settings.alpha))
    table = pd.DataFrame(runs, columns=["groups", "window", "n", "alarm"])
    cells = table.groupby(["groups", "window", "n"])["alarm"]
    return cells.agg(runs="size", false_alarms="mean").reset_index()
