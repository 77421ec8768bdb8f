"""False alarms on news that comes in documents, with and without `groups`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from layerwatch.detectors.calibration import Calibration
from layerwatch.detectors.fitting import Fitting
from layerwatch.detectors.groups import for_fitting
from layerwatch.detectors.reference import Reference
from layerwatch.models.translator import Translator
from layerwatch.studies.grid import Values, evidence_of
from layerwatch.studies.suite import CLEAN, Protocol
from layerwatch.studies.text_suite import TextSuite

_BLOCKS_A_WINDOW = (1, 5, 25)


def document_false_alarms(
    translator: Translator,
    suite: TextSuite,
    study: Fitting,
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
    codes = torch.arange(len(reference)) // block
    alone = replace(study, methods={"default": method})
    fitted = alone.fit(
        translator.network, Reference(news[reference].sources, groups=codes), values.of(reference)
    )[1]["default"]
    evidence = evidence_of(fitted, values, CLEAN, lines.flatten()).unflatten(0, lines.shape)
    fitting = for_fitting(torch.arange(len(reference)), codes, study.settings.seed)[::block].numpy()
    free = np.setdiff1d(np.arange(len(lines)), blocks[fitting])
    runs = []
    for count in (count for count in _BLOCKS_A_WINDOW if 2 * count < len(free)):
        for kind in ("scattered", "consecutive") if count > 1 else ("scattered",):
            for _ in range(windows):
                start = generator.integers(len(free) - count)
                scattered = generator.choice(free, count, replace=False)
                chosen = scattered if kind == "scattered" else free[start : start + count]
                others = generator.permutation(np.setdiff1d(free, chosen))[: (~fitting).sum()]
                clean, window = (evidence[some].flatten(0, 1) for some in (others, chosen))
                for groups in (True, False):
                    own = [
                        torch.arange(len(x)) // block if groups else None for x in (clean, window)
                    ]
                    dealt = replace(fitted, calibration=Calibration(clean, own[0]))
                    p_value = dealt.p_value(window, protocol.permutations, own[1])
                    runs.append((groups, kind, count * block, p_value <= study.settings.alpha))
    table = pd.DataFrame(runs, columns=["groups", "window", "n", "alarm"])
    cells = table.groupby(["groups", "window", "n"])["alarm"]
    return cells.agg(runs="size", false_alarms="mean").reset_index()
