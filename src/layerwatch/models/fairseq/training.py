"""Train a small Transformer, once for each combination of parallel text and settings."""

import json
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from layerwatch.activations.devices import seeded
from layerwatch.errors import InputError
from layerwatch.files.digests import digest
from layerwatch.files.text_sets import TextSet
from layerwatch.models.fairseq.tokenizer import FairseqTokenizer
from layerwatch.models.fairseq.transformer import Stack, Transformer
from layerwatch.models.fairseq.writing import CODES, write_checkpoint, write_vocabulary
from layerwatch.models.fine_tuning import FineTuning, fine_tune
from layerwatch.models.translator import Translator

logger = logging.getLogger(__name__)

CHECKPOINT = "model.pt"

_LONGEST = 512


@dataclass(frozen=True)
class TranslatorTraining(FineTuning):
    """A pre-norm Transformer whose decoder shares its embeddings with its output."""

    merges: int = 6000
    width: int = 192
    hidden: int = 512
    heads: int = 4
    encoder_layers: int = 4
    decoder_layers: int = 2
    dropout: float = 0.1

    def __post_init__(self) -> None:
        if self.heads < 1 or self.width % (2 * self.heads):
            raise InputError(f"width must be a multiple of twice the {self.heads} heads.")


def trained_translator(
    pairs: TextSet,
    languages: tuple[str, str],
    settings: TranslatorTraining,
    store: Path,
    device: torch.device,
) -> Path:
    """A fairseq checkpoint for `pairs`, in a folder named by a digest of all that made it."""
    if len(pairs) < settings.batch_size:
        raise InputError(
            f"Training a translator needs at least {settings.batch_size} pairs that the study does "
            f"not use, not {len(pairs)}. Name parallel text as the source's `training`, or a model."
        )
    made_from = json.dumps([repr(settings), languages, pairs.sources, pairs.targets])
    folder = store / f"transformer-{digest(made_from, [])[:16]}"
    if (path := folder / CHECKPOINT).exists():
        logger.info("Reusing the translator in %s", path)
        return path
    logger.info("Training a translator on %d pairs, into %s", len(pairs), path)
    texts = dict(zip(languages, (pairs.sources, pairs.targets), strict=True))
    write_vocabulary(folder, texts, settings.merges)
    tokenizer = FairseqTokenizer(folder, languages, folder / CODES, _LONGEST, normalize=False)
    model = _untrained(tokenizer, settings)
    fine_tune(Translator(model.to(device), tokenizer), pairs, settings)
    write_checkpoint(path, model, languages)
    return path


def _untrained(tokenizer: FairseqTokenizer, settings: TranslatorTraining) -> Transformer:
    encoder = Stack(
        len(tokenizer.source_symbols),
        settings.width,
        settings.hidden,
        settings.encoder_layers,
        settings.heads,
        norm_first=True,
        final_norm=True,
        dropout=settings.dropout,
    )
    words = len(tokenizer.target_symbols)
    with seeded(settings.seed):
        decoder = replace(encoder, vocabulary=words, layers=settings.decoder_layers)
        model = Transformer(encoder, decoder, _LONGEST)
        for side in (model.encoder, model.decoder):
            nn.init.normal_(side.embed_tokens.weight, std=settings.width**-0.5)
    model.decoder.output_projection.weight = model.decoder.embed_tokens.weight
    return model
