"""Text, and any other sequence of token ids."""

from collections.abc import Sequence
from typing import Any

import torch

from layerwatch.corruptions import tokens, writing
from layerwatch.corruptions.draws import Draws
from layerwatch.inputs.kind import Corrupter, Corruption, Kind
from layerwatch.inputs.vocabularies import source_text


class Text(Kind):
    corruptions = tokens.token_shuffle, tokens.token_swap, tokens.rare_tokens, tokens.repetition
    rewrites = (
        writing.letter_case,
        writing.typos,
        writing.punctuation,
        writing.fragment,
        writing.symbols,
    )
    # Distances mostly measure length, and clean sentences differ so much that a few shifted ones
    # drown in a plain mean.
    weights = {
        "odds_move": 0.5,
        "odds_tail": 4.0,
        "distance_move": 0.25,
        "distance_tail": 1.0,
        "input_mean": 0.25,
        "layer_mean": 0.25,
        "suspect_mean": 0.5,
        "direction_mean": 4.0,
        "odd_direction": 6.0,
        "class_balance": 0.75,
        "missing_class": 0.5,
        "novelty": 8.0,
    }
    novelty_lead = 0.3  # Unknown words, and other languages, look damaged too.
    most_corrupted, largest_batch, value_cost, has_tokens = 500, 64, 256, True

    def recognises(self, number_type: str, fixed: bool) -> bool:
        return number_type == "integer"

    def objection(self, number_type: str) -> str | None:
        return "whole numbers as token ids" if number_type == "float" else None

    def summarize(self, inputs: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        """Length, variety, and the size of the ids, which most vocabularies order by frequency.

        A mean hides how a text begins and ends, so two ids at each end, and the largest, follow.
        """
        ids = inputs.reshape(len(inputs), -1)
        real = (
            torch.ones_like(ids) if mask is None or mask.shape != ids.shape else (mask != 0).float()
        )
        length = real.sum(1).clamp_min(1)
        sizes = ids.abs().log1p() * real
        ordered = ids.where(real > 0, ids.gather(1, real.argmax(1, keepdim=True)))
        distinct = 1 + (ordered.sort(1).values.diff(dim=1) != 0).sum(1)
        moments = [sizes.pow(power).sum(1) / length for power in (1, 2)]
        places, last = real.cumsum(1), length[:, None]
        ends = [(sizes * (places == at)).sum(1) for at in (1, 2, last - 1, last)]
        return torch.stack([length.log(), distinct / length, *moments, *ends, sizes.amax(1)], 1)

    def properties(self, summaries: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"length (tokens)": summaries[:, 0].exp().round()}

    def corrupter(self, clean: Sequence[torch.Tensor]) -> Corrupter:
        return _corrupt

    def repeats_by_nature(self, clean: Sequence[torch.Tensor]) -> bool:
        return True

    def preview(self, example: torch.Tensor, mask: torch.Tensor | None, tokenizer: Any) -> Any:
        if not hasattr(tokenizer, "decode"):
            return super().preview(example, mask, tokenizer)
        real = example.flatten() if mask is None else example[mask != 0]
        return source_text(tokenizer, real)


def _corrupt(
    corruption: Corruption, inputs: torch.Tensor, mask: torch.Tensor | None, draws: Draws
) -> torch.Tensor:
    """Leaves padding and a sentence's markers alone, and never invents an id out of range."""
    ids = inputs.reshape(len(inputs), -1).long()
    if mask is not None and mask.shape == ids.shape:
        place = (mask != 0).cumsum(1)
        free = (mask != 0) & (place > 1) & (place < place[:, -1:])
        return corruption(ids, free, draws).reshape(inputs.shape)
    # Without a mask, each column may be a category with a vocabulary of its own.
    changed = corruption(ids, torch.ones_like(ids, dtype=torch.bool), draws)
    known = (changed >= ids.amin(0)) & (changed <= ids.amax(0))
    return torch.where(known, changed, ids).reshape(inputs.shape)
