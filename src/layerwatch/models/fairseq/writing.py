"""Write the files that fairseq opens: BPE codes, dictionaries and a checkpoint."""

import argparse
import io
from collections import Counter
from collections.abc import Mapping
from contextlib import redirect_stderr
from pathlib import Path

import torch

from layerwatch.errors import InputError, require
from layerwatch.files.atomic import write_atomically
from layerwatch.models.fairseq.tokenizer import moses_words, read_codes
from layerwatch.models.fairseq.transformer import Transformer

CODES = "bpecodes"

_LAYOUT_VERSION = 3.0  # With an earlier one, fairseq drops each stack's last normalisation.


def write_vocabulary(folder: Path, texts: Mapping[str, list[str]], merges: int) -> None:
    """Learn one set of BPE codes from the lines of all languages, and a dictionary for each."""
    words = {
        language: Counter(
            word for line in map(moses_words(language, False), lines) for word in line
        )
        for language, lines in texts.items()
    }
    counted = [f"{word} {count}" for word, count in sum(words.values(), Counter()).items()]
    learn, codes = require("subword_nmt.learn_bpe", "translation").learn_bpe, io.StringIO()
    with redirect_stderr(io.StringIO()):  # It draws a progress bar wherever its output goes.
        learn(counted, codes, merges, is_dict=True)
    if codes.getvalue().count("\n") < 2:
        raise InputError("There is too little parallel text to learn a vocabulary from.")
    write_atomically(folder / CODES, codes.getvalue())
    bpe = read_codes(folder / CODES)
    for language, own in words.items():
        pieces: Counter[str] = Counter()
        for word, count in own.items():
            for piece in bpe.segment_tokens([word]):
                pieces[piece] += count
        lines = (f"{piece} {count}\n" for piece, count in pieces.most_common())
        write_atomically(folder / f"dict.{language}.txt", "".join(lines))


def write_checkpoint(path: Path, model: Transformer, languages: tuple[str, str]) -> None:
    """The weights with the settings from which fairseq builds the same network."""
    encoder, decoder = model.encoder, model.decoder
    settings = {
        "arch": "transformer",
        "task": "translation",
        "criterion": "cross_entropy",
        "data": ".",
        "source_lang": languages[0],
        "target_lang": languages[1],
        "tokenizer": "moses",
        "bpe": "subword_nmt",
        "normalize_punctuation": False,
        "activation_fn": encoder.stack.activation,
        "dropout": encoder.stack.dropout,
        "no_scale_embedding": not encoder.stack.scaled,
        "layernorm_embedding": encoder.stack.embedding_norm,
        "max_source_positions": model.config.max_position_embeddings,
        "max_target_positions": model.config.max_position_embeddings,
        "share_decoder_input_output_embed": decoder.output_projection.weight
        is decoder.embed_tokens.weight,
    }
    weights = dict(model.cpu().state_dict())
    for side, stack in (("encoder", encoder.stack), ("decoder", decoder.stack)):
        settings |= {
            f"{side}_embed_dim": stack.width,
            f"{side}_ffn_embed_dim": stack.hidden,
            f"{side}_layers": stack.layers,
            f"{side}_attention_heads": stack.heads,
            f"{side}_normalize_before": stack.norm_first,
            f"{side}_learned_pos": bool(stack.learned_positions),
        }
        weights[f"{side}.version"] = torch.tensor([_LAYOUT_VERSION])
    # fairseq reads the history of training even where it only translates.
    history = [{"criterion_name": "CrossEntropyCriterion", "best_loss": None}]
    state = {"args": argparse.Namespace(**settings), "model": weights}
    content = io.BytesIO()
    torch.save(state | {"optimizer_history": history, "extra_state": {}}, content)
    write_atomically(path, content.getvalue())
