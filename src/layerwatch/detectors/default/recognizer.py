"""A small network that tells clean examples from each kind of corrupted ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn import functional

from layerwatch.files.archive import storable

_HIDDEN = 128
_BATCH = 256
_PASSES = 12


@storable
@dataclass(frozen=True)
class Recognizer:
    """One hidden layer. Output 0 stands for clean data, and output i for `corruptions[i - 1]`."""

    corruptions: list[str]
    weights: list[torch.Tensor]

    @classmethod
    def fit(cls, names: list[str], examples: Sequence[torch.Tensor], seed: int) -> "Recognizer":
        """`examples` holds the clean features first, then those of each name."""
        with torch.inference_mode(False), torch.enable_grad():
            return cls(names, _train(examples, torch.Generator().manual_seed(seed)))

    def log_odds(self, features: torch.Tensor) -> torch.Tensor:
        """Of any corruption against clean data, then of each one."""
        logits = _forward(self.weights, features)
        odds = logits[:, 1:] - logits[:, :1]
        return torch.cat([odds.logsumexp(1, keepdim=True), odds], 1)


def _forward(weights: Sequence[torch.Tensor], features: torch.Tensor) -> torch.Tensor:
    return functional.linear(functional.linear(features, *weights[:2]).relu(), *weights[2:])


def _train(examples: Sequence[torch.Tensor], generator: torch.Generator) -> list[torch.Tensor]:
    features = torch.cat(list(examples))
    sizes = torch.tensor([len(part) for part in examples])
    weights = []
    for inputs, outputs in ((features.shape[1], _HIDDEN), (_HIDDEN, len(examples))):
        start = torch.randn(outputs, inputs, generator=generator) / (3 * inputs) ** 0.5
        weights += [start.requires_grad_(), torch.zeros(outputs, requires_grad=True)]
    steps = min(1200, max(100, _PASSES * len(features) // _BATCH))
    # A quarter of each batch is clean, and the corruptions share the rest evenly.
    kinds = torch.randint(1, len(examples), (steps, _BATCH), generator=generator)
    kinds[:, : _BATCH // 4] = 0
    within = torch.randint(2**31, kinds.shape, generator=generator) % sizes[kinds]
    rows = (sizes.cumsum(0) - sizes)[kinds] + within
    optimizer = torch.optim.AdamW(weights, weight_decay=0.1, fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 3e-3 * min(10 * (step + 1) / steps, 1 - step / steps)
        optimizer.zero_grad()
        loss = functional.cross_entropy(_forward(weights, features[rows[step]]), kinds[step])
        torch.autograd.backward(loss)
        optimizer.step()
    return [weight.detach() for weight in weights]
