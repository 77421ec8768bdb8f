"""Which blocks of the network the thesis method relies on."""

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
