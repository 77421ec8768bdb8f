"""F1, from the chances of the true classes in place of their labels."""

import torch


def class_f1(
    answers: torch.Tensor,
    classes: torch.Tensor,
    chances: torch.Tensor,
    count: int,
    accuracy: float | None = None,
) -> float:
    """Of class 1 among two, and otherwise the mean over the classes that occur.

    Each row has the `chances` of some `classes`. Errors are rescaled to the `accuracy`, if given.
    """

    def by_class(index: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        return torch.zeros(count).index_add_(0, index.flatten(), values.flatten())

    same = classes == answers[:, None]
    wrong, others = 1 - (chances * same).sum(1), (chances + 1e-9) * ~same
    if accuracy is not None:
        wrong = with_mean(wrong, 1 - accuracy)
    others = others / others.sum(1, keepdim=True).clamp_min(1e-30) * wrong[:, None]
    hits, missed = by_class(answers, 1 - wrong), by_class(classes, others)
    said = answers.bincount(minlength=count)
    scores = 2 * hits / (said + hits + missed).clamp_min(1e-9)
    # A class that is never the answer counts by the chance that it occurs at all.
    weights = torch.where(said > 0, 1, missed.clamp_max(1))
    return float(scores[1] if count == 2 else scores @ weights / weights.sum())


def with_mean(chances: torch.Tensor, mean: float) -> torch.Tensor:
    """The chances, all moved towards 0 or towards 1 until they have this mean."""
    now = float(chances.mean())
    if mean <= now:
        return chances * (mean / max(now, 1e-9))
    return 1 - (1 - chances) * ((1 - mean) / (1 - now))
