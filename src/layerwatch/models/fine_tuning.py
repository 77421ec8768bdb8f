"""Fine-tune a translation model on parallel text."""

import logging
from dataclasses import dataclass

import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from layerwatch.files.text_sets import TextSet
from layerwatch.models.training import triangle
from layerwatch.models.translator import Translator
from layerwatch.progress import progress

logger = logging.getLogger(__name__)

_IGNORED = -100


@dataclass(frozen=True)
class FineTuning:
    """AdamW under a triangular schedule."""

    epochs: int = 1
    batch_size: int = 16
    learning_rate: float = 1e-4
    seed: int = 0


def fine_tune(translator: Translator, lines: TextSet, settings: FineTuning) -> None:
    """Train in place. Translations that `translator` has already made are not renewed."""
    model, targets = translator.model, translator.tokenizer(text_target=lines.targets)["input_ids"]
    pairs = [
        (source[0], target)
        for source, target in zip(translator.tokens(lines.sources), targets, strict=True)
        if len(source) == 1 and len(target) < translator.limit
    ]
    if len(pairs) < len(lines):
        logger.warning("%d pairs are too long to train on.", len(lines) - len(pairs))
    generator = torch.Generator().manual_seed(settings.seed)
    epochs = [torch.randperm(len(pairs), generator=generator) for _ in range(settings.epochs)]
    batches = torch.cat(epochs).split(settings.batch_size)
    optimizer = torch.optim.AdamW(model.parameters(), settings.learning_rate, fused=True)
    schedule = triangle(optimizer, len(batches))
    model.train()
    for rows in progress(batches, "Fine-tuning"):
        sources, wanted = zip(*(pairs[row] for row in rows.tolist()), strict=True)
        decoding = translator.start(sources)
        start = decoding.start
        # Some tokenizers begin a target with the token that decoding forces anyway.
        whole = [start + ids[start[1:] == ids[:1] :] for ids in wanted]
        padded = pad_sequence([torch.tensor(ids) for ids in whole], True, _IGNORED)
        padded = padded.to(translator.device)
        logits = decoding.all_logits(padded[:, :-1].where(padded[:, :-1] >= 0, decoding.end))
        loss = functional.cross_entropy(logits.flatten(0, 1), padded[:, 1:].flatten())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    model.eval()
