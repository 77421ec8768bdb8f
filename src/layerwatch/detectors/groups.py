"""Number the clusters that users name, and split a reference between whole ones."""

from typing import Any

import numpy as np
import torch

from layerwatch.activations.sampling import uniform_hash
from layerwatch.errors import InputError


def group_codes(groups: Any) -> torch.Tensor | None:
    """Number the groups from 0, in order of first appearance."""
    if groups is None:
        return None
    names = np.asarray(groups.cpu() if isinstance(groups, torch.Tensor) else groups)
    if names.ndim != 1 or not names.size:
        raise InputError(f"groups must hold one name an example, not the shape {names.shape}.")
    codes: dict[object, int] = {}
    for row, name in enumerate(listed := names.tolist()):
        if name is None or name != name:
            raise InputError(f"groups has no value in row {row}.")
        codes.setdefault(name, len(codes))
    return torch.tensor([codes[name] for name in listed], dtype=torch.long)


def require_one_each(what: str, values: Any, examples: int) -> None:
    if values is not None and len(values) != examples:
        raise InputError(f"{what} has {len(values)} entries, but there are {examples} examples.")


def for_fitting(rows: torch.Tensor, groups: torch.Tensor | None, seed: int) -> torch.Tensor:
    """Of every five examples, or groups, two are for fitting and three for calibration."""
    # Too few groups are reported once the examples have been counted.
    units = rows if groups is None else groups[rows.clamp_max(len(groups) - 1)]
    return (units + (5 * uniform_hash(units // 5, seed + 1)).long()) % 5 < 2
