"""A classifier with one hidden layer, as plain tensors that can be stored."""

from collections.abc import Sequence

import torch
from torch.nn import functional

BATCH = 256

_HIDDEN = 128


def initial_weights(inputs: int, outputs: int, generator: torch.Generator) -> list[torch.Tensor]:
    weights = []
    for before, after in ((inputs, _HIDDEN), (_HIDDEN, outputs)):
        start = torch.randn(after, before, generator=generator) / (3 * before) ** 0.5
        weights += [start, torch.zeros(after)]
    return weights


def forward(weights: Sequence[torch.Tensor], features: torch.Tensor) -> torch.Tensor:
    return functional.linear(functional.linear(features, *weights[:2]).relu(), *weights[2:])


def descend(
    start: Sequence[torch.Tensor], features: torch.Tensor, rows: torch.Tensor, classes: torch.Tensor
) -> list[torch.Tensor]:
    """One step of AdamW for each row of `rows`, whose examples have those `classes`."""
    with torch.inference_mode(False), torch.enable_grad():
        weights, steps = [weight.clone().requires_grad_() for weight in start], len(rows)
        optimizer = torch.optim.AdamW(weights, weight_decay=0.1, fused=True)
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = 3e-3 * min(10 * (step + 1) / steps, 1 - step / steps)
            optimizer.zero_grad()
            logits = forward(weights, features[rows[step]])
            torch.autograd.backward(functional.cross_entropy(logits, classes[step].clone()))
            optimizer.step()
        return [weight.detach() for weight in weights]
