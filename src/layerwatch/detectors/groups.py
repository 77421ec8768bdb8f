"""Clustered examples: a whole group is the unit that is split and permuted."""

from typing import Any

import numpy as np
import torch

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


def as_units(*samples: tuple[torch.Tensor, torch.Tensor | None]) -> list[torch.Tensor]:
    """Average each sample's rows within its groups.

    A mean of fewer rows is noisier, and would look shifted. So no group gives more rows than
    the typical group of any sample has; rows without groups are groups of one.
    """
    numbered = [
        (torch.arange(len(rows)) if groups is None else groups).unique(return_inverse=True)[1]
        for rows, groups in samples
    ]
    most = min(int(codes.bincount().median()) for codes in numbered)
    return [_means(rows, codes, most) for (rows, _), codes in zip(samples, numbered, strict=True)]


def _means(rows: torch.Tensor, codes: torch.Tensor, most: int) -> torch.Tensor:
    sizes = codes.bincount()
    order = codes.argsort(stable=True)
    place = torch.arange(len(codes)) - (sizes.cumsum(0) - sizes)[codes[order]]
    used = order[place < most]
    # Double precision gives a group of equal rows exactly their value.
    sums = rows.new_zeros(len(sizes), rows.shape[1], dtype=torch.float64)
    return (
        sums.index_add_(0, codes[used], rows[used].double()) / sizes.clamp_max(most)[:, None]
    ).float()
