"""Estimate the shares of classes without labels."""

import torch


def most_likely_shares(
    chances: torch.Tensor, prior: torch.Tensor, rounds: int, classes: torch.Tensor | None = None
) -> torch.Tensor:
    """Expectation maximisation (Saerens et al., 2002), from chances that assume the `prior`.

    With `classes`, each row holds the chances of those classes alone.
    """
    classes = torch.arange(len(prior)).expand_as(chances) if classes is None else classes
    shares = prior
    for _ in range(rounds):
        weighed = chances.to(prior) * (shares / prior)[classes] + 1e-30
        posterior = (weighed / weighed.sum(1, keepdim=True)).flatten()
        shares = torch.zeros_like(prior).index_add_(0, classes.flatten(), posterior) / len(chances)
    return shares


def beyond_chance(shares: torch.Tensor, prior: torch.Tensor, count: float) -> torch.Tensor:
    """The shares, shrunk towards `prior` by what sampling so many examples would give."""
    imbalance = count * float(((shares - prior).square() / prior).sum())
    return prior.lerp(shares, max(0, 1 - (len(prior) - 1) / max(imbalance, 1e-9)))
