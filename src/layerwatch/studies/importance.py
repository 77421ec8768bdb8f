"""Which blocks of the network the thesis method relies on."""

import re
from collections.abc import Mapping

import pandas as pd

from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.ks_boost.aggregator import BoostedKs


def block_importance(detectors: Mapping[str, FittedDetector]) -> pd.DataFrame:
    """Each block's share of CatBoost's importance. A block is the first part of a layer's name."""
    rows = [
        (method, layer.partition(".")[0], share)
        for method, fitted in detectors.items()
        if isinstance(fitted.aggregator, BoostedKs)
        for layer, share in fitted.aggregator.importance.items()
    ]
    table = pd.DataFrame(rows, columns=["method", "block", "importance"])
    return table.groupby(["method", "block"], sort=False).sum().reset_index()


def attention_importance(detectors: Mapping[str, FittedDetector]) -> pd.DataFrame:
    """The same for a transformer: `method, block, output, importance`, with blocks from 1."""
    rows = []
    for method, fitted in detectors.items():
        if isinstance(fitted.aggregator, BoostedKs):
            for layer, share in fitted.aggregator.importance.items():
                found = re.search(r"\.(\d+)(\..*)?$", layer)
                block = f"block {int(found[1]) + 1}" if found else layer
                rows.append((method, block, "attention" if found and found[2] else "block", share))
    return pd.DataFrame(rows, columns=["method", "block", "output", "importance"])
