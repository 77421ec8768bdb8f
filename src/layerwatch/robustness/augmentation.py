"""Corrupt training batches."""

from collections.abc import Callable, Sequence

import torch

from layerwatch.corruptions.draws import Draws
from layerwatch.corruptions.natural import NATURAL, STRENGTHS, natural
from layerwatch.errors import unknown
from layerwatch.inputs.image import Image

_IMAGES_A_CHAIN = 16
_LONGEST_CHAIN = 3


def corruption_named(name: str) -> Callable[[torch.Tensor, Draws], torch.Tensor]:
    """A natural corruption at a random strength, or the detector's own. Some names have both."""
    own = Image.named_corruptions()
    if name not in NATURAL and name not in own:
        raise unknown("corruption", name, NATURAL | own)

    def corrupt(images: torch.Tensor, draws: Draws) -> torch.Tensor:
        turn, level = draws.uniform(2).tolist()
        if name in own and (name not in NATURAL or turn < 0.5):
            return torch.as_tensor(own[name](images, draws))
        return natural(images, name, STRENGTHS[-1] * (1 - level), draws)

    return corrupt


def augment(images: torch.Tensor, names: Sequence[str], draws: Draws) -> torch.Tensor:
    """Every few images get a chain of up to three of the corruptions, or stay clean."""
    parts = []
    for part in images.cpu().split(_IMAGES_A_CHAIN):
        length = int(draws.uniform(1) * (1 + min(len(names), _LONGEST_CHAIN)))
        for index in draws.order(len(names))[:length].tolist():
            part = corruption_named(names[index])(part, draws).clamp(0, 1)
        parts.append(part)
    return torch.cat(parts).to(images.device)
