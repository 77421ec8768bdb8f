"""The tables that an audit rests on."""

from collections.abc import Mapping

import pandas as pd
import torch
from torch import nn

from layerwatch.files.image_sets import ImageSet
from layerwatch.robustness import reliability
from layerwatch.robustness.attacks.worst_case import worst_case
from layerwatch.robustness.certificates.intervals import Unbounded, certify

Models = Mapping[str, nn.Module]

COLUMNS = ["model", "norm", "epsilon", "n", "clean", "attacked", "certified"]


def share_of(marks: torch.Tensor) -> float:
    return float(marks.double().mean())


def certified_table(
    models: Models, data: ImageSet, attacks: pd.DataFrame, survivors: Mapping[str, torch.Tensor]
) -> pd.DataFrame:
    """COLUMNS. An L2 ball lies within the L-infinity ball of its radius."""
    shares = []
    for row, survived in zip(attacks.to_dict("records"), survivors["survived"], strict=True):
        some = data[: row["n"]]
        try:
            proven = certify(models[row["model"]], some.images, some.labels, min(1, row["epsilon"]))
        except Unbounded:
            proven = torch.zeros_like(survived)
        if (proven & ~survived).any():
            raise RuntimeError(f"An attack broke a certified image of {row['model']}.")
        shares.append(share_of(proven))
    return attacks.assign(certified=shares)[COLUMNS]


def quick_tables(name: str, model: nn.Module, data: ImageSet) -> dict[str, pd.DataFrame]:
    """A small measurement of one network, for its audit: PGD alone, at 8 levels of 255."""
    some, epsilon = data[:100], 8 / 255
    worst = worst_case(
        model, some.images, some.labels, "linf", epsilon, attacks=["pgd"], steps=10, restarts=1
    )
    row = {"model": name, "norm": "linf", "epsilon": epsilon, "n": len(some)}
    attacks = pd.DataFrame([row | {"clean": share_of(worst.right), "attacked": worst.accuracy}])
    calibration = reliability.uncertainty(model, data.images[:1000], data.labels[:1000])
    return {
        "robustness": certified_table(
            {name: model}, some, attacks, {"survived": worst.survived[None]}
        ),
        "natural": reliability.under_natural_corruptions({name: model}, some.images, some.labels),
        "reliability": pd.DataFrame([{"model": name} | calibration]),
    }
