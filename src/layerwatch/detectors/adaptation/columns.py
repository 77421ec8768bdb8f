"""Guess what a table's rows were before some of their columns broke."""

import math

import torch

_MOST_DONORS, _MOST_VALUES = 512, 2**19
_NEAREST, _DRAWS = 16, 4
# A column is taken for broken once its level has moved by so many deviations, or its spread by
# this factor. A mere change of population seldom does that.
_FAR, _RESCALED = 1.0, 1.6
_RARE, _CERTAIN = 0.1, 4.0


def donors_of(rows: torch.Tensor) -> torch.Tensor:
    """An even sample of clean rows."""
    most = min(_MOST_DONORS, _MOST_VALUES // rows.shape[1])
    return rows[:: math.ceil(len(rows) / most)].clone()


def restorations(rows: torch.Tensor, donors: torch.Tensor) -> list[torch.Tensor]:
    """Several draws of the rows, with values that clean rows have. Empty if no column is broken.

    A cell that was filled in is drawn from a similar clean row. A column that was moved or
    rescaled gets the clean values of the same ranks.
    """
    filled, (deviation, mean) = _filled_cells(rows, donors), torch.std_mean(donors, 0)
    real = rows.masked_fill(filled, math.nan)
    level = real.nanmean(0)
    ratio = (real - level).square().nanmean(0).sqrt() / deviation
    luck = _CERTAIN / (~filled).sum(0).sqrt()
    moved = ((level - mean).abs() > (_FAR + luck) * deviation) | (
        ratio.log().abs() > math.log(_RESCALED) + luck
    )
    if not (moved.any() or filled.any()):
        return []
    ordered, columns = real.nan_to_num(math.inf).T.sort().values.contiguous(), rows.T.contiguous()
    doubled = sum(torch.searchsorted(ordered, columns, side=side) for side in ("left", "right"))
    ranks = (doubled / (2 * (~filled).sum(0)[:, None] + 1e-9) * len(donors)).long().T
    rows = torch.where(
        moved, donors.sort(0).values.gather(0, ranks.clamp(0, len(donors) - 1)), rows
    )
    if not filled.any():
        return [rows]
    ours, theirs = ((one - mean) / (deviation + 1e-12) for one in (rows, donors))
    known = (~filled).float()
    gaps = known @ theirs.square().T - 2 * (ours * known) @ theirs.T
    nearest = gaps.topk(min(_NEAREST, len(donors)), largest=False).indices
    drawn = nearest[:, :: math.ceil(nearest.shape[1] / _DRAWS)].T
    return [torch.where(filled, donors[chosen], rows) for chosen in drawn]


def _filled_cells(rows: torch.Tensor, donors: torch.Tensor) -> torch.Tensor:
    """Those with a column's commonest value, if that is rare in clean rows or is the only one."""
    common = rows.mode(0).values
    share, usual = ((one == common).float().mean(0) for one in (rows, donors))
    error = ((usual * (1 - usual) + 0.01) * (1 / len(rows) + 1 / len(donors))).sqrt()
    surplus = share - usual > (_CERTAIN * error).clamp_min(0.05)
    return (rows == common) & surplus & ((share == 1) | ((usual < _RARE) & (share > 3 * usual)))
