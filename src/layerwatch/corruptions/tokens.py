"""Corruptions of token ids of shape (N, T). `free` marks the tokens that may change."""

import torch

from layerwatch.corruptions.draws import Draws

SHUFFLE_PROBABILITY = 0.15


def _some(free: torch.Tensor, draws: Draws, share: torch.Tensor | float) -> torch.Tensor:
    return free & (draws.uniform(*free.shape) < share)


def token_shuffle(
    ids: torch.Tensor, free: torch.Tensor, draws: Draws, probability: float = SHUFFLE_PROBABILITY
) -> torch.Tensor:
    """Shuffle, within each sentence, the tokens chosen with `probability`."""
    chosen = _some(free, draws, probability)
    places = chosen.logical_not().int().argsort(dim=1, stable=True)
    sources = draws.uniform(*ids.shape).masked_fill(~chosen, 2).argsort(dim=1, stable=True)
    return ids.scatter(1, places, ids.gather(1, sources))


def token_swap(ids: torch.Tensor, free: torch.Tensor, draws: Draws) -> torch.Tensor:
    """Tokens from other sentences, as common as they are there."""
    stock = ids[free] if free.any() else ids.flatten()
    others = stock[(draws.uniform(*ids.shape) * len(stock)).long().clamp_max(len(stock) - 1)]
    return torch.where(_some(free, draws, draws.strength(ids, 0.1, 0.6)), others, ids)


def rare_tokens(ids: torch.Tensor, free: torch.Tensor, draws: Draws) -> torch.Tensor:
    """Tokens drawn evenly from the vocabulary, as typos and foreign words would be."""
    low, high = ids.aminmax()
    others = low + (draws.uniform(*ids.shape) * (high - low)).long()
    return torch.where(_some(free, draws, draws.strength(ids, 0.1, 0.5)), others, ids)


def repetition(ids: torch.Tensor, free: torch.Tensor, draws: Draws) -> torch.Tensor:
    chosen = _some(free & free.roll(1, 1), draws, draws.strength(ids, 0.1, 0.5))
    return torch.where(chosen, ids.roll(1, 1), ids)
