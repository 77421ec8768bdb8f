"""Put the results on one page."""

from typing import Any

import pandas as pd
import torch
from kedro.pipeline import Node, Pipeline

from layerwatch.corruptions.draws import Draws
from layerwatch.corruptions.natural import NATURAL, natural
from layerwatch.files.image_sets import to_bytes, to_unit
from layerwatch.reports.robustness_study import robustness_report
from layerwatch.robustness.audit.scoring import risks

_TABLES = (
    "robustness attacks distances beyond_norms natural hardening reliability changes repairs audit"
)


def write_report(
    attacked: dict[str, torch.Tensor],
    painted: dict[str, torch.Tensor],
    smoothing: dict[str, Any],
    **tables: pd.DataFrame,
) -> tuple[str, dict[str, bytes]]:
    clean = to_unit(attacked["clean"])
    corrupted = {f"{name}, 3": to_bytes(natural(clean, name, 3, Draws(0))) for name in NATURAL}
    shown = {
        name: images.permute(0, 2, 3, 1).numpy()
        for name, images in (attacked | painted | corrupted).items()
    }
    facts = {"confidence": smoothing["confidence"], "risks": risks(tables["audit"])}
    return robustness_report(tables, shown, facts)


def create_pipeline() -> Pipeline:
    inputs = {name: f"{name}_table" for name in _TABLES.split()}
    inputs |= {"attacked": "attacked", "painted": "painted", "smoothing": "params:smoothing"}
    return Pipeline([Node(write_report, inputs, ["report", "figures"], name="write_report")])
