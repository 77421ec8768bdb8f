"""Moses tokens, byte-pair encoding and fairseq's dictionaries."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from layerwatch.errors import InputError, require
from layerwatch.files.text import read_text
from layerwatch.models.fairseq.transformer import END, PAD, UNKNOWN

_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
_TYPOGRAPHIC = frozenset("“”„‘’")
_OVERWRITE = " #fairseq:overwrite"


def read_dictionary(path: Path) -> list[str]:
    """The symbols in order of id. Each line is a symbol and its count."""
    symbols = list(_SPECIAL)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        symbol, _, count = line.rstrip().removesuffix(_OVERWRITE).rpartition(" ")
        if line.strip() and not (symbol and count.isdecimal()):
            raise InputError(f"{path}, line {number}: expected a symbol and its count.")
        symbols += [symbol] if symbol else []
    return symbols


def read_codes(path: Path) -> Any:
    lines = [line for line in read_text(path).split("\n") if line.strip()]
    versioned = bool(lines) and lines[0].startswith("#version")
    merges = [line.strip(" ").split(" ") for line in lines[versioned:]]
    widths = set(map(len, merges))
    if widths not in ({2}, {3}):
        raise InputError(f"{path} holds neither subword-nmt's nor fastBPE's codes.")
    # fastBPE adds a count to each merge, and ends words as subword-nmt's version 0.2 does.
    header = ["#version: 0.2"] if widths == {3} else lines[:versioned]
    codes = "\n".join([*header, *(" ".join(merge[:2]) for merge in merges)])
    return require("subword_nmt.apply_bpe", "translation").BPE(io.StringIO(codes))


def moses_words(language: str, normalize: bool) -> Callable[[str], list[str]]:
    """Splits a line as fairseq's hub does, after evening out its punctuation if asked."""
    moses = require("sacremoses", "translation")
    split = partial(moses.MosesTokenizer(language).tokenize, aggressive_dash_splits=True)
    if not normalize:
        return split
    even = moses.MosesPunctNormalizer(language, post_remove_control_chars=True, perl_parity=True)
    return lambda line: split(even.normalize(line))


class FairseqTokenizer:
    """Answers the calls that Layerwatch makes of a Hugging Face tokenizer.

    A model that knows no typographic quotation mark was trained on normalised punctuation.
    """

    pad_token_id, eos_token_id = PAD, END

    def __init__(
        self,
        folder: Path,
        languages: tuple[str, str],
        codes: Path,
        longest: int,
        normalize: bool | None = None,
    ) -> None:
        self.model_max_length = longest
        known = [read_dictionary(folder / f"dict.{language}.txt") for language in languages]
        self.source_symbols, self.target_symbols = known
        if normalize is None:
            normalize = _TYPOGRAPHIC.isdisjoint("".join(self.source_symbols))
        self._bpe = read_codes(codes)
        self._joiners = [*map(require("sacremoses", "translation").MosesDetokenizer, languages)]
        self._source, self._target = (
            (moses_words(language, normalize), {symbol: at for at, symbol in enumerate(symbols)})
            for language, symbols in zip(languages, known, strict=True)
        )

    def __call__(
        self, text: Sequence[str] = (), text_target: Sequence[str] = (), **unused: Any
    ) -> dict[str, list[list[int]]]:
        words_of, ids_of = self._source if text else self._target
        sentences = []
        for line in text or text_target:
            pieces = self._bpe.segment_tokens(words_of(line))
            sentences.append([*(ids_of.get(piece, UNKNOWN) for piece in pieces), END])
        special = [[0] * (len(ids) - 1) + [1] for ids in sentences]
        return {"input_ids": sentences, "special_tokens_mask": special}

    def decode(self, ids: Sequence[int], **unused: Any) -> str:
        """An input as plain text."""
        return _text(ids, self.source_symbols, self._joiners[0])

    def batch_decode(self, sentences: Sequence[Sequence[int]], **unused: Any) -> list[str]:
        """Translations as plain text."""
        return [_text(ids, self.target_symbols, self._joiners[1]) for ids in sentences]


def _text(ids: Sequence[int], symbols: list[str], joiner: Any) -> str:
    pieces = "".join(f"{symbols[one]} " for one in ids if one > END)
    return str(joiner.detokenize(pieces.replace("@@ ", "").split()))
