"""Turn text into ids and back, also for a translator with a vocabulary for each language."""

import copy
from functools import lru_cache
from typing import Any

import torch


def source_text(tokenizer: Any, ids: torch.Tensor) -> str:
    """The text of a model's input."""
    return str(_one_sided(tokenizer, "src").decode(ids, skip_special_tokens=True))


def target_ids(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    """What a decoder should write for these translations."""
    return list(_one_sided(tokenizer, "tgt")(text_target=texts)["input_ids"])


@lru_cache(maxsize=4)
def _fsmt_side(tokenizer: Any, side: str) -> Any:
    twin = copy.copy(tokenizer)
    twin.src_lang = twin.tgt_lang = getattr(tokenizer, f"{side}_lang")
    if side == "src":
        twin.decoder = {at: symbol for symbol, at in tokenizer.encoder.items()}
    else:
        twin.encoder = {symbol: at for at, symbol in tokenizer.decoder.items()}
    return twin


def _one_sided(tokenizer: Any, side: str) -> Any:
    """FSMT's tokenizer encodes any text as the source's, and decodes any ids as the target's."""
    return _fsmt_side(tokenizer, side) if hasattr(tokenizer, "get_src_vocab") else tokenizer
