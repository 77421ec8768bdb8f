"""Tokenize text so that an example's tensors depend on nothing but its own text."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from layerwatch.activations.wrappers import is_sentence_encoder
from layerwatch.errors import InputError, require
from layerwatch.inputs.batch import MASK, PLAIN

IDS = "input_ids"

_PAD_TO = 8
_LONGEST_PIECE = 2048
# A text is read from so many tokens and characters at most, in stretches from all over it.
_MOST_TOKENS, _MOST_CHARACTERS, _STRETCHES = 8192, 100_000, 16


@dataclass(frozen=True)
class StoredTokenizer:
    """A Hugging Face tokenizer as data: the JSON of the `tokenizers` library."""

    definition: str
    pad_token: str | None
    eos_token: str | None
    model_max_length: int

    @classmethod
    def of(cls, tokenizer: Any) -> StoredTokenizer | None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            return None
        # Padding and truncation are left over from the tokenizer's last call.
        parts = json.loads(tokenizer.backend_tokenizer.to_str())
        definition = json.dumps(parts | {"padding": None, "truncation": None})
        return cls(definition, tokenizer.pad_token, tokenizer.eos_token, tokenizer.model_max_length)

    def build(self) -> Any:
        return require("transformers", "hub").PreTrainedTokenizerFast(
            tokenizer_object=require("tokenizers", "hub").Tokenizer.from_str(self.definition),
            pad_token=self.pad_token,
            eos_token=self.eos_token,
            model_max_length=self.model_max_length,
        )

    def require(self, tokenizer: Any) -> None:
        """Refuse a tokenizer with another vocabulary."""
        if self.build().get_vocab() != tokenizer.get_vocab():
            raise InputError("The detector was fitted with a different tokenizer.")


class TextEncoder:
    """Wraps a Hugging Face tokenizer, or any function from a list of texts to model inputs."""

    def __init__(self, tokenizer: Any, model: nn.Module) -> None:
        self.tokenizer = tokenizer
        positions = getattr(getattr(model, "config", None), "max_position_embeddings", None) or 0
        limits = [getattr(tokenizer, "model_max_length", 0), positions, _LONGEST_PIECE]
        # A SentenceTransformer puts its prompt first, and drops the end of a long text.
        self._truncates, self._prompt = is_sentence_encoder(model), ""
        if self._truncates:
            own: Any = model
            limits.append(own.max_seq_length or 0)
            self._prompt = own.prompts.get(own.default_prompt_name) or ""
        self.limit = int(min(limit for limit in limits if limit > 0))

    def __call__(self, texts: list[str]) -> Iterator[tuple[Mapping[str, Any], bool]]:
        """Yield model inputs in the texts' order, and whether they are pieces of one text."""
        texts = [self._prompt + _abridged(text) for text in texts]
        if not hasattr(self.tokenizer, "model_max_length"):
            for text in texts:
                inputs = self.tokenizer([text])
                fields = inputs if isinstance(inputs, Mapping) else {PLAIN: inputs}
                yield {key: torch.as_tensor(value) for key, value in fields.items()}, False
            return
        for pieces in self.pieces(texts):
            pieces = pieces[:: math.ceil(len(pieces) * len(pieces[0]) / _MOST_TOKENS)]
            yield self.pad(pieces), len(pieces) > 1

    def pieces(self, texts: list[str]) -> list[list[list[int]]]:
        """Each text's token ids, in one piece unless it is too long for the model."""
        encoded = self.tokenizer(texts, return_special_tokens_mask=True, verbose=False)
        pairs = zip(encoded[IDS], encoded["special_tokens_mask"], strict=True)
        return [self._cut(ids or [self._filler], special) for ids, special in pairs]

    def differing(self, texts: list[str], originals: list[str]) -> list[int]:
        """The places of the texts that the model can tell from their originals."""
        return [
            at
            for at, ((new, _), (old, _)) in enumerate(
                zip(self(texts), self(originals), strict=True)
            )
            if not all(torch.equal(new[key], old[key]) for key in new)
        ]

    @property
    def _filler(self) -> int:
        """Language models often have no padding token, and give an empty line no token."""
        known = self.tokenizer.pad_token_id, self.tokenizer.eos_token_id, 0
        return next(token for token in known if token is not None)

    def _cut(self, ids: list[int], special: list[int]) -> list[list[int]]:
        """Cut a text that is too long into even pieces, each with the special tokens."""
        if len(ids) <= self.limit:
            return [ids]
        start, stop = special.index(0), len(ids) - special[::-1].index(0)
        head, body, tail = ids[:start], ids[start:stop], ids[stop:]
        room = self.limit - len(head) - len(tail)
        body = body[:room] if self._truncates else body
        count = math.ceil(len(body) / room)
        size = math.ceil(len(body) / count)
        return [head + body[at : at + size] + tail for at in range(0, len(body), size)]

    def pad(self, pieces: list[list[int]]) -> dict[str, torch.Tensor]:
        width = min(self.limit, _PAD_TO * math.ceil(len(pieces[0]) / _PAD_TO))
        ids = [piece + [self._filler] * (width - len(piece)) for piece in pieces]
        mask = [[1] * len(piece) + [0] * (width - len(piece)) for piece in pieces]
        return {MASK: torch.tensor(mask), IDS: torch.tensor(ids)}


def _abridged(text: str) -> str:
    if len(text) <= _MOST_CHARACTERS:
        return text
    starts = range(0, len(text), math.ceil(len(text) / _STRETCHES))
    return " ".join(text[at : at + _MOST_CHARACTERS // _STRETCHES] for at in starts)
