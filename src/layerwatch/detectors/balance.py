"""Estimate the share of each class in a window."""

from dataclasses import dataclass

import numpy as np
import torch

from layerwatch.activations.answers import Answers
from layerwatch.statistics.shares import most_likely_shares

_ROUNDS = 25


@dataclass(frozen=True)
class ClassBalance:
    """The classes' shares on `size` clean examples, and their `names` if those are known."""

    prior: torch.Tensor
    size: int
    names: list[str] | None

    @classmethod
    def fit(cls, clean: Answers, classes: int, names: list[str] | None) -> ClassBalance:
        even, size = torch.full((classes,), 1 / classes).double(), len(clean.classes)
        shares = most_likely_shares(clean.chances, even, 1, clean.classes)
        return cls(shares.lerp(even, classes / (classes + 4 * size)), size, names)

    def shares(self, answers: Answers, of_a_table: bool) -> np.ndarray:
        """A table's columns mostly cause its class, so its chances hold for any population."""
        rounds = 1 if of_a_table else _ROUNDS
        return most_likely_shares(answers.chances, self.prior, rounds, answers.classes).numpy()

    def changes(self, shares: np.ndarray, independent: int) -> dict[str, list[float]]:
        """The few classes whose share has most clearly changed, with the old and the new one."""
        prior, error = self.prior.numpy(), (1 / independent + 1 / self.size) ** 0.5
        # The arcsine gives every share the same sampling error.
        moves = 2 * abs(np.arcsin(np.sqrt(shares.clip(0, 1))) - np.arcsin(np.sqrt(prior))) / error
        certain = 1.5 + np.sqrt(2 * np.log(len(prior)))
        return {
            self.names[at] if self.names else str(at): [float(prior[at]), float(shares[at])]
            for at in np.argsort(-moves)[:3]
            if moves[at] > certain
        }
