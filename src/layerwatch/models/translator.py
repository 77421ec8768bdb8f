"""A translation model with its tokenizer."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from layerwatch.activations.network import Network
from layerwatch.activations.text import TextEncoder
from layerwatch.corruptions.draws import Draws
from layerwatch.corruptions.tokens import token_shuffle
from layerwatch.errors import InputError
from layerwatch.files.preparation import Preparation
from layerwatch.files.text_sets import TextSet
from layerwatch.models.beam_search import Hypothesis, beam_search
from layerwatch.models.decoding import Decoding, start_decoding
from layerwatch.progress import progress

_TOKENS_AT_ONCE = 12_000

Tokens = tuple[int, ...]


class Translator:
    """`prompt` goes before a sentence that is translated, as T5 needs; detectors never see it."""

    preparation = Preparation()

    def __init__(self, model: nn.Module, tokenizer: Any, prompt: str = "") -> None:
        if (
            not getattr(getattr(model, "config", None), "is_encoder_decoder", False)
            or not tokenizer
        ):
            raise InputError(f"{type(model).__name__} is not an encoder-decoder for text.")
        self.model, self.tokenizer = model.eval(), tokenizer
        self._encoder = TextEncoder(tokenizer, model)
        self._prompt = tokenizer(prompt, add_special_tokens=False)["input_ids"] if prompt else []
        self._found: dict[tuple[Tokens, int], list[Hypothesis]] = {}

    @property
    def network(self) -> Network:
        return Network(self.model, self.tokenizer)

    def inputs(self, lines: TextSet) -> list[str]:
        return lines.sources

    def translate(self, texts: list[str], width: int = 5, shuffle: float = 0) -> list[str]:
        """The best translations, after shuffling the tokens chosen with probability `shuffle`."""
        return [
            " ".join(
                self.tokenizer.batch_decode(
                    [beam[0].tokens for beam in beams], skip_special_tokens=True
                )
            )
            for beams in self.search(texts, width, shuffle)
        ]

    def confidence(self, texts: list[str], width: int = 5) -> torch.Tensor:
        """The mean probability of each text's hypotheses, each taken per token."""
        scores = ([h.score for beam in beams for h in beam] for beams in self.search(texts, width))
        return torch.stack([torch.tensor(some).exp().mean() for some in scores])

    def search(
        self, texts: list[str], width: int = 5, shuffle: float = 0
    ) -> list[list[list[Hypothesis]]]:
        """The hypotheses for each piece of each text. No sentence is translated twice."""
        pieces = self.tokens(texts, shuffle)
        new = {ids for text in pieces for ids in text if (ids, width) not in self._found}
        for batch in progress(list(_by_length(new, _TOKENS_AT_ONCE // width)), "Translating"):
            limits = [min(2 * len(ids) + 10, self.limit - 2) for ids in batch]
            with torch.no_grad():
                longest = torch.tensor(limits, device=self.device)
                beams = beam_search(self.start(batch), longest, width)
            self._found |= {(ids, width): beam for ids, beam in zip(batch, beams, strict=True)}
        return [[self._found[ids, width] for ids in text] for text in pieces]

    def tokens(self, texts: list[str], shuffle: float = 0) -> list[list[Tokens]]:
        """Each text's pieces, each after the prompt."""
        draws = Draws(0)
        return [
            [(*self._prompt, *(_shuffled(ids, shuffle, draws) if shuffle else ids)) for ids in text]
            for text in self._encoder.pieces(texts)
        ]

    @property
    def limit(self) -> int:
        return self._encoder.limit

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def start(self, batch: Sequence[Sequence[int]]) -> Decoding:
        rows = [torch.tensor(ids) for ids in batch]
        ids = pad_sequence(rows, batch_first=True, padding_value=self.tokenizer.pad_token_id)
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        return start_decoding(self.model, ids.to(self.device), mask.to(self.device))


def _shuffled(ids: list[int], probability: float, draws: Draws) -> list[int]:
    """The first and the last token stay, as they do in the corruption."""
    free = torch.ones(1, len(ids), dtype=torch.bool)
    free[0, [0, -1]] = False
    return token_shuffle(torch.tensor([ids]), free, draws, probability)[0].tolist()


def _by_length(sentences: set[Tokens], budget: int) -> Iterator[list[Tokens]]:
    ordered = sorted(sentences, key=lambda ids: (-len(ids), ids))
    start = 0
    while start < len(ordered):
        count = max(1, budget // (len(ordered[start]) + 5))
        yield ordered[start : start + count]
        start += count
