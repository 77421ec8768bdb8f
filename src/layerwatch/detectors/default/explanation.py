"""Say where a window is unusual, which examples are, and what corruption they are like."""

import math

import torch
from scipy.special import bdtrc

_FLAGGED = 0.98
_SMALLEST_SHARE = 0.04


def source_evidence(
    clean_distances: torch.Tensor,
    distances: torch.Tensor,
    clean_moments: tuple[torch.Tensor, torch.Tensor],
    coordinates: torch.Tensor,
) -> float:
    """Minus log10 of an approximate p-value, from one source. `clean_distances` is sorted."""
    clean, size = len(clean_distances), len(distances)
    effective = clean * size / (clean + size)
    below, up_to = (
        torch.searchsorted(clean_distances, distances.contiguous(), side=side)
        for side in ("left", "right")
    )
    move = torch.special.ndtri((below + up_to + 1) / (2 * clean + 2)).mean().abs() * effective**0.5
    mean, variance = clean_moments
    ratio = ((coordinates.mean(0) - mean).square() / (variance + 1e-3)).mean() * effective
    spread = 2 / (9 * len(mean))  # Wilson and Hilferty's normal form of chi-square.
    of_mean = (ratio ** (1 / 3) - 1 + spread) / spread**0.5
    of_farthest = math.log(size * (clean + 1 - int(below.max())) / (clean + 1))
    logs = torch.special.log_ndtr(-torch.stack([move, of_mean])).tolist()
    return max(
        0.0, -(min(logs[0] + math.log(2), logs[1], of_farthest) + math.log(3)) / math.log(10)
    )


def suspicion(scores: torch.Tensor, quantiles: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """A weighted sum of how rare each score is, given its clean median and 99th percentile."""
    reach = (scores - quantiles[0]) / (quantiles[1] - quantiles[0] + 0.01)
    return (reach * math.log(100) + (weights / weights.sum()).log()).logsumexp(1) / math.log(10)


def resemblance(clean_odds: torch.Tensor, odds: torch.Tensor, names: list[str]) -> str | None:
    """The corruption that most of the window's surplus of flagged examples is taken for."""
    threshold = clean_odds[:, 0].quantile(_FLAGGED)

    def votes(rows: torch.Tensor) -> torch.Tensor:
        return rows[rows[:, 0] > threshold, 1:].argmax(1).bincount(minlength=len(names))

    usual, counted = (votes(clean_odds) + 0.5) / len(clean_odds), votes(odds)
    surplus = (counted / len(odds) - usual).clamp_min(0)
    best = int(surplus.argmax())
    by_chance = bdtrc(int(counted[best]) - 1, len(odds), float(usual[best]))
    leads = surplus[best] >= max(_SMALLEST_SHARE, 0.4 * float(surplus.sum()))
    return names[best] if leads and by_chance < 0.05 else None
