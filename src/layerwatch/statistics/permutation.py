"""Permutation tests for statistics that are sums over examples."""

import itertools
import math
from functools import lru_cache

import numpy as np
import torch
from torch.nn import functional

_FEWEST_BLOCKS = 125


def count_subsets(total: int, size: int, at_most: int) -> int:
    """The binomial coefficient, or `at_most` if that is smaller."""
    # The coefficient grows up to total / 2, and is astronomical by 64.
    return min(math.comb(total, min(size, total - size, 64)), at_most)


@lru_cache(maxsize=4)
def draw_subsets(total: int, size: int, draws: int, seed: int) -> torch.Tensor:
    """Rows of `size` distinct indices: first the last `size` of `total`, then random ones.

    Where there are no more than `draws` other subsets, each comes exactly once.
    """
    if count_subsets(total, size, draws + 2) <= draws + 1:
        return torch.tensor(list(itertools.combinations(reversed(range(total)), size))).int()
    generator = np.random.default_rng([seed, total, size])
    subsets = np.empty((draws + 1, size), np.int32)
    subsets[0] = np.arange(total - size, total)
    for subset in subsets[1:]:
        subset[:] = generator.choice(total, size, replace=False, shuffle=False)
    return torch.from_numpy(subsets)


def permuted_sums(rows: torch.Tensor, size: int, draws: int, seed: int) -> torch.Tensor:
    """Column sums over the last `size` rows, followed by those over random subsets as large."""
    total = len(rows)
    if size > total / 2:
        return rows.sum(0) - permuted_sums(rows.flip(0), total - size, draws, seed)
    if (length := size // _FEWEST_BLOCKS) < 2:
        return functional.embedding_bag(draw_subsets(total, size, draws, seed), rows, mode="sum")
    # Equal blocks of each side are as exchangeable as rows, and far fewer to add up.
    blocks = functional.embedding_bag(_draw_blocks(total, size, length, seed), rows, mode="sum")
    subsets = draw_subsets(len(blocks), size // length, draws, seed)
    return functional.embedding_bag(subsets, blocks, mode="sum") + size % length * rows.mean(0)


def rotated_sums(rows: torch.Tensor, size: int, draws: int, run_length: float) -> torch.Tensor:
    """Column sums over the last `size` rows, then over stretches as long all around their circle.

    Unlike a permutation, that keeps each row among its neighbours. A stretch across either end of
    the window lacks the dependence between its two parts, so its deviation is scaled up for that.
    """
    total, centred = len(rows), rows - (mean := rows.mean(0))
    count = min(total, draws + 1)
    ends = (total - torch.arange(count) * total // count) % total
    before = functional.pad(centred.T.cumsum(1), (1, 0)).T
    sums = before[ends] - before[(ends - size) % total]
    clean = centred[: total - size] - centred[: total - size].mean(0)
    likeness = ((clean[1:] * clean[:-1]).sum(0) / (clean.square().sum(0) + 1e-9)).clamp_min(0)
    # By length: what an autoregression with such runs adds to the variance of a sum.
    decay = max(0, 1 - 2 / max(run_length - 1, 1e-9)) ** torch.arange(size - 1)
    added = functional.pad(2 * decay.cumsum(0).cumsum(0), (2, 0))
    inside = (size - torch.minimum(ends, total - ends)).clamp_min(0)
    parts = (added[inside] + added[size - inside])[:, None] * likeness
    return sums * ((size + added[size] * likeness) / (size + parts)).sqrt() + size * mean


def _draw_blocks(total: int, size: int, length: int, seed: int) -> torch.Tensor:
    """Rows of `length` random indices from one side each. Fewer than a block are left over."""
    generator = np.random.default_rng([seed, total, size, length])
    sides = generator.permutation(total - size), total - size + generator.permutation(size)
    whole = np.concatenate([side[len(side) % length :] for side in sides])
    return torch.from_numpy(whole.reshape(-1, length))


def tail_shares(statistics: torch.Tensor) -> torch.Tensor:
    """For each entry, the share of its column that is as large: its permutation p-value."""
    columns = statistics.T.contiguous()
    # ShiryaevRoberts of the same numbers in another order must count as equal.
    slack = 1e-4 * (1 + columns.abs())
    smaller = torch.searchsorted(torch.from_numpy(np.sort(columns.numpy())), columns - slack)
    return ((len(statistics) - smaller).double() / len(statistics)).T


def combined_p_value(shares: torch.Tensor, weights: torch.Tensor) -> float:
    """One p-value for row 0, from the weighted harmonic mean of each row's p-values."""
    evidence = (weights / shares).sum(1)
    return int((evidence >= evidence[0]).sum()) / len(evidence)
