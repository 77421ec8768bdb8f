"""Corrupt copies of clean examples, each with random numbers of its own."""

import math
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from layerwatch.activations.feed import feed
from layerwatch.activations.network import Network
from layerwatch.corruptions.draws import Draws
from layerwatch.files.image_sets import to_bytes, to_unit
from layerwatch.inputs.batch import Batch, mask_of, rebatch
from layerwatch.inputs.form import InputForm
from layerwatch.inputs.image import Image
from layerwatch.inputs.text import Text


def corrupt_batches(
    clean: Sequence[Batch], form: InputForm, names: Collection[str], count: int, seed: int
) -> Iterator[Batch]:
    """About `count` examples of each corruption, which do not depend on the other names."""
    corruptions = {corruption.__name__: corruption for corruption in form.kind.corruptions}
    if corruptions.keys().isdisjoint(names):
        return
    by_shape = list(rebatch(clean, sum(map(len, clean))))
    corrupt = form.kind.corrupter([batch.tensors[form.main] for batch in by_shape])
    copies = count / sum(map(len, by_shape))
    for name in filter(corruptions.__contains__, names):
        draws = Draws(_own_seed(name, seed))
        for alike in by_shape:
            order = torch.cat([draws.order(len(alike)) for _ in range(math.ceil(copies))])
            for rows in order[: math.ceil(copies * len(alike))].split(form.size_of(alike)):
                batch = alike.take(rows)
                original = batch.tensors[form.main]
                main = corrupt(corruptions[name], original, mask_of(batch.tensors), draws)
                main = (main.round() if original.dtype == torch.uint8 else main).to(original.dtype)
                changed = replace(batch, tensors=batch.tensors | {form.main: main}, corruption=name)
                if (differs := (main != original).reshape(len(main), -1).any(1)).any():
                    yield changed.take(differs)


def rewrite_batches(
    clean: Sequence[Batch],
    form: InputForm,
    names: Collection[str],
    count: int,
    seed: int,
    network: Network,
) -> Iterator[Batch]:
    """The same for corruptions of text, which is rewritten and tokenized again."""
    rewrites = [rewrite for rewrite in form.kind.rewrites if rewrite.__name__ in names]
    texts = [text for batch in clean for text in batch.texts or ()]
    if not texts or network.encoder is None:
        return
    rows = torch.cat([batch.rows for batch in clean if batch.texts])
    for rewrite in rewrites:
        draws = Random(_own_seed(rewrite.__name__, seed))
        chosen = draws.sample([*range(len(texts))] * math.ceil(count / len(texts)), count)
        written = [rewrite(texts[at], draws) for at in chosen]
        changed = network.encoder.differing(written, [texts[at] for at in chosen])
        origins = rows[[chosen[at] for at in changed]]
        for batch in feed(network, form, [written[at] for at in changed]):
            yield replace(batch, rows=origins[batch.rows], corruption=rewrite.__name__)


def corrupt_images(images: torch.Tensor, name: str, seed: int, harsh: bool = False) -> torch.Tensor:
    """8-bit images of shape (N, C, H, W), row for row."""
    corruption, draws = Image.named_corruptions()[name], Draws(_own_seed(name, seed), harsh)
    return torch.cat([to_bytes(corruption(to_unit(part), draws)) for part in images.split(512)])


def corrupt_texts(texts: Sequence[str], name: str, seed: int, harsh: bool = False) -> list[str]:
    """Texts, row for row. For a corruption of tokens, words stand in for them."""
    corruption, seed = Text.named_corruptions()[name], _own_seed(name, seed)
    if corruption in Text.rewrites:
        draws = Random(seed)
        return [corruption(text, draws) for text in texts]
    words, places = np.unique(" ".join(texts).split(), return_inverse=True)
    sizes = [len(text.split()) for text in texts]
    ids = pad_sequence(list(torch.from_numpy(places).split(sizes)), batch_first=True)
    changed = corruption(
        ids, torch.arange(ids.shape[1]) < torch.tensor(sizes)[:, None], Draws(seed, harsh)
    )
    return [" ".join(words[row[:size].numpy()]) for row, size in zip(changed, sizes, strict=True)]


def _own_seed(name: str, seed: int) -> int:
    return zlib.crc32(f"{name} {seed}".encode())
