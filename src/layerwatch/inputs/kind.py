"""What every kind of input offers, with the answers that suit plain numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, ClassVar

import torch

from layerwatch.corruptions.draws import Draws

Corruption = Callable[..., torch.Tensor]
# Applies a corruption to a batch of inputs, given their padding mask.
Corrupter = Callable[[Corruption, torch.Tensor, torch.Tensor | None, Draws], torch.Tensor]

_SHOWN_VALUES = 64


@dataclass(frozen=True)
class Kind(ABC):
    """A kind of input, for a reference whose first example has this `shape`."""

    shape: tuple[int, ...]

    # The first is the thesis's: it shuffles features between or within examples.
    corruptions: ClassVar[tuple[Corruption, ...]]
    # Corruptions of examples that came as strings.
    rewrites: ClassVar[tuple[Callable[[str, Random], str], ...]] = ()
    # Each statistic's share of α. Any fixed shares keep the test exact.
    weights: ClassVar[dict[str, float]] = {
        "odds_move": 1.0,
        "odds_tail": 2.5,
        "distance_move": 0.5,
        "distance_tail": 1.0,
        "input_mean": 0.75,
        "layer_mean": 0.75,
        "class_balance": 0.75,
        "missing_class": 0.75,
        "novelty": 2.0,
    }
    # How far new content moves novelty, at least, against any sign of damage.
    novelty_lead: ClassVar[float] = 0.85
    most_corrupted: ClassVar[int] = 2000
    largest_batch: ClassVar[int] = 1024
    # What the network spends on one value of the input, against a pixel.
    value_cost: ClassVar[int] = 1
    # Whether examples are sequences of tokens, which have any length.
    has_tokens: ClassVar[bool] = False
    # Whether the summaries say which class an example has, and not only which corruption.
    summaries_show_class: ClassVar[bool] = False
    # Whether the summaries are the example itself, as columns that can break one by one.
    has_columns: ClassVar[bool] = False

    def recognises(self, number_type: str, fixed: bool) -> bool:
        """Whether to infer this kind. `fixed` says that the first examples have one shape."""
        return False

    def objection(self, number_type: str) -> str | None:
        """What inputs of this kind must be, if these cannot be taken for it."""
        return None

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether an example with as many axes can be compared with the reference's."""
        return True

    def suitable_corruptions(self) -> list[str]:
        return list(self.named_corruptions())

    @classmethod
    def named_corruptions(cls) -> dict[str, Callable[..., Any]]:
        listed: list[Callable[..., Any]] = [*cls.corruptions, *cls.rewrites]
        return {one.__name__: one for one in listed}

    @abstractmethod
    def summarize(self, inputs: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        """A fixed number of values for each example, for changes that a network ignores."""

    @abstractmethod
    def corrupter(self, clean: Sequence[torch.Tensor]) -> Corrupter:
        """Learn from clean batches how to keep corrupted inputs valid."""

    def repeats_by_nature(self, clean: Sequence[torch.Tensor]) -> bool:
        """Whether two examples may well be equal without one being a copy."""
        return False

    def value_range(self, summaries: torch.Tensor) -> torch.Tensor:
        """Each example's lowest and highest value, if they show how it was scaled; else zeros."""
        return summaries.new_zeros(len(summaries), 2)

    def properties(self, summaries: torch.Tensor) -> dict[str, torch.Tensor]:
        """A few values of each example that a person can read, by name."""
        return {}

    def preview(self, example: torch.Tensor, mask: torch.Tensor | None, tokenizer: Any) -> Any:
        """One example for people to look at: text, or an 8-bit image of shape (H, W, C)."""
        shown = ", ".join(f"{value:g}" for value in example.flatten()[:_SHOWN_VALUES].tolist())
        return shown + (", …" if example.numel() > _SHOWN_VALUES else "")
