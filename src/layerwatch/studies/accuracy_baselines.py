"""Published estimates of a classifier's accuracy, from its softmax alone."""

import torch
from scipy.optimize import linear_sum_assignment

_LARGEST_TRANSPORT = 1000


def published_estimates(
    reference: torch.Tensor, labels: torch.Tensor, window: torch.Tensor
) -> dict[str, float]:
    """By `atc` (Garg et al., 2022), `cott` (Lu et al., 2023) and the mean `confidence`.

    The first two count the examples above a threshold, below which the reference has as many
    examples as it has errors.
    """
    errors = (reference.argmax(1) != labels).float().mean()
    scores = {
        "atc": [torch.xlogy(one, one).sum(1) for one in (reference, window)],
        "cott": [_transported(one, labels) for one in (reference, window)],
    }
    found = {
        name: (new >= old.quantile(errors)).double().mean() for name, (old, new) in scores.items()
    }
    return {
        name: float(one) for name, one in (found | {"confidence": window.amax(1).mean()}).items()
    }


def _transported(softmax: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The chance of the class that optimal transport to the labels' balance gives each example."""
    order, chances = torch.randperm(len(softmax), generator=torch.Generator().manual_seed(0)), []
    for part in softmax[order].chunk(-(-len(softmax) // _LARGEST_TRANSPORT)):
        places = (2 * torch.arange(len(part)) + 1) * len(labels) // (2 * len(part))
        gains = part[:, labels.sort().values[places]]
        chances.append(gains[linear_sum_assignment(gains.numpy(), maximize=True)])
    return torch.cat(chances)
