"""Fine-tune a translation model on parallel text."""

import logging
from dataclasses import dataclass

import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from layerwatch.activations.devices import seeded
from layerwatch.errors import InputError
from layerwatch.files.text_sets import TextSet
from layerwatch.inputs.vocabularies import target_ids
from layerwatch.models.training import triangle
from layerwatch.models.translator import Tokens, Translator
from layerwatch.progress import progress

logger = logging.getLogger(__name__)

_IGNORED = -100

_Pair = tuple[Tokens, list[int]]


@dataclass(frozen=True)
class FineTuning:
    """AdamW under a triangular schedule. A batch holds `batch_size` pairs of the mean length."""

    epochs: int = 1
    batch_size: int = 16
    learning_rate: float = 1e-4
    weight_decay: float = 0.01
    label_smoothing: float = 0
    seed: int = 0


def fine_tune(translator: Translator, lines: TextSet, settings: FineTuning) -> None:
    """Train in place. Translations that `translator` has already made are not renewed."""
    model, pairs = translator.model, _pairs(translator, lines)
    lengths = torch.tensor([[len(side) for side in pair] for pair in pairs])
    generator = torch.Generator().manual_seed(settings.seed)
    epochs = (_batches(lengths, settings.batch_size, generator) for _ in range(settings.epochs))
    batches = [rows for epoch in epochs for rows in epoch]
    optimizer = torch.optim.AdamW(
        model.parameters(),
        settings.learning_rate,
        betas=(0.9, 0.98),
        weight_decay=settings.weight_decay,
        fused=True,
    )
    schedule = triangle(optimizer, len(batches))
    model.train()
    with seeded(settings.seed, translator.device), torch.enable_grad():
        for rows in progress(batches, "Training"):
            loss = _loss(translator, [pairs[row] for row in rows.tolist()], settings)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
    model.eval()


def _pairs(translator: Translator, lines: TextSet) -> list[_Pair]:
    tokens = translator.tokens(lines.sources), target_ids(translator.tokenizer, lines.targets)
    pairs = [
        (source[0], target)
        for source, target in zip(*tokens, strict=True)
        if len(source) == 1 and len(target) < translator.limit
    ]
    if not pairs:
        raise InputError(f"No pair is short enough to train on: {translator.limit} tokens at most.")
    if len(pairs) < len(lines):
        logger.warning("%d pairs are too long to train on.", len(lines) - len(pairs))
    return pairs


def _batches(lengths: torch.Tensor, size: int, generator: torch.Generator) -> list[torch.Tensor]:
    """In random order. Each has pairs of like length, so that little of it is padding."""
    totals = lengths.sum(1)
    order = (lengths.amax(1) + 3 * torch.rand(len(totals), generator=generator)).argsort()
    places = (totals[order].cumsum(0) - 1) * len(totals) // (size * totals.sum())
    batches = order.split(places.unique_consecutive(return_counts=True)[1].tolist())
    return [batches[at] for at in torch.randperm(len(batches), generator=generator)]


def _loss(translator: Translator, pairs: list[_Pair], settings: FineTuning) -> torch.Tensor:
    decoding = translator.start([source for source, _ in pairs])
    start = decoding.start
    # Some tokenizers begin a target with the token that decoding forces anyway.
    whole = [torch.tensor(start + ids[start[1:] == ids[:1] :]) for _, ids in pairs]
    padded = pad_sequence(whole, True, _IGNORED).to(translator.device)
    logits = decoding.all_logits(padded[:, :-1].where(padded[:, :-1] >= 0, decoding.end))
    return functional.cross_entropy(
        logits.flatten(0, 1), padded[:, 1:].flatten(), label_smoothing=settings.label_smoothing
    )
