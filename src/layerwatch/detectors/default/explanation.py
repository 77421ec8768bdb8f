"""Say where a window is unusual, and which of its examples are."""

import math

import torch


def normal_scores(ordered: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    """Each score's mid-rank in its column's sorted clean row, as a standard normal value."""
    below, up_to = (
        torch.searchsorted(ordered, scores.T.contiguous(), side=side) for side in ("left", "right")
    )
    return torch.as_tensor(torch.special.ndtri((below + up_to + 1).T / (2 * ordered.shape[1] + 2)))


def source_evidence(
    clean_distances: torch.Tensor,
    distances: torch.Tensor,
    clean_moments: tuple[torch.Tensor, torch.Tensor],
    coordinates: torch.Tensor,
) -> float:
    """Minus log10 of an approximate p-value, from one source. `clean_distances` is sorted."""
    clean, size = len(clean_distances), len(distances)
    effective = clean * size / (clean + size)
    move = normal_scores(clean_distances[None], distances[:, None]).mean().abs() * effective**0.5
    mean, variance = clean_moments
    ratio = ((coordinates.mean(0) - mean).square() / (variance + 1e-3)).mean() * effective
    spread = 2 / (9 * len(mean))  # Wilson and Hilferty's normal form of chi-square.
    of_mean = (ratio ** (1 / 3) - 1 + spread) / spread**0.5
    below = int(torch.searchsorted(clean_distances, distances.max()))
    of_farthest = math.log(size * (clean + 1 - below) / (clean + 1))
    logs = torch.special.log_ndtr(-torch.stack([move, of_mean])).tolist()
    return max(
        0.0, -(min(logs[0] + math.log(2), logs[1], of_farthest) + math.log(3)) / math.log(10)
    )


def suspicion(scores: torch.Tensor, quantiles: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """A weighted sum of how rare each score is, given its clean median and 99th percentile."""
    reach = (scores - quantiles[0]) / (quantiles[1] - quantiles[0] + 0.01)
    return (reach * math.log(100) + (weights / weights.sum()).log()).logsumexp(1) / math.log(10)


def on_the_scale_of(scores: torch.Tensor, own: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Give each score the `other` clean score of its rank among its `own` kind; both are sorted."""
    place = torch.searchsorted(own, scores.contiguous()).clamp_max(len(own) - 1)
    return other[place] + (scores - own[-1]).clamp_min(0)
