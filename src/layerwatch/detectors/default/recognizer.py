"""A small network that tells clean examples from each kind of corrupted ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from layerwatch.statistics import perceptron

_PASSES = 12


@dataclass(frozen=True)
class Recognizer:
    """One hidden layer. Output 0 stands for clean data, and output i for `corruptions[i - 1]`."""

    corruptions: list[str]
    weights: list[torch.Tensor]

    @classmethod
    def fit(cls, names: list[str], examples: Sequence[torch.Tensor], seed: int) -> Recognizer:
        """`examples` holds the clean features first, then those of each name."""
        generator, features = torch.Generator().manual_seed(seed), torch.cat(list(examples))
        sizes = torch.tensor([len(part) for part in examples])
        start = perceptron.initial_weights(features.shape[1], len(examples), generator)
        steps = min(1200, max(100, _PASSES * len(features) // perceptron.BATCH))
        # A quarter of each batch is clean, and the corruptions share the rest evenly.
        kinds = torch.randint(1, len(examples), (steps, perceptron.BATCH), generator=generator)
        kinds[:, : perceptron.BATCH // 4] = 0
        within = torch.randint(2**31, kinds.shape, generator=generator) % sizes[kinds]
        rows = (sizes.cumsum(0) - sizes)[kinds] + within
        return cls(names, perceptron.descend(start, features, rows, kinds))

    def log_odds(self, features: torch.Tensor) -> torch.Tensor:
        """Of any corruption against clean data, then of each one."""
        logits = perceptron.forward(self.weights, features)
        odds = logits[:, 1:] - logits[:, :1]
        return torch.cat([odds.logsumexp(1, keepdim=True), odds], 1)
