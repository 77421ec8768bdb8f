"""What a classifier said, in a few numbers however many classes it has."""

from typing import NamedTuple

import torch

LIKELIEST = 5


class Answers(NamedTuple):
    """Each example's likeliest `classes` with their `chances`, best first.

    `energy` is that of Liu et al. (2020) on centred logits, which a softmax alone determines.
    A model without classes has no columns, and an energy of 0.
    """

    classes: torch.Tensor
    chances: torch.Tensor
    energy: torch.Tensor

    @classmethod
    def of(cls, softmax: torch.Tensor) -> Answers:
        chances, classes = softmax.topk(min(LIKELIEST, softmax.shape[1]))
        logs = softmax.clamp_min(torch.finfo(softmax.dtype).tiny).log()
        return cls(classes, chances, logs.sum(1) / max(1, softmax.shape[1]))

    @property
    def entropy(self) -> torch.Tensor:
        """Of the likeliest classes alone."""
        return torch.special.entr(self.chances).sum(1)  # type: ignore[no-any-return]

    def packed(self) -> torch.Tensor:
        """One row of floats for each example."""
        return torch.column_stack([self.classes.to(self.chances), self.chances, self.energy])

    @classmethod
    def unpacked(cls, rows: torch.Tensor) -> Answers:
        count = rows.shape[1] // 2
        return cls(rows[:, :count].long(), rows[:, count:-1], rows[:, -1])
