"""The corruptions for each kind of input, and batches corrupted with them."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from layerwatch.activations.batch import Batch, rebatch
from layerwatch.activations.feed import feed
from layerwatch.activations.form import InputForm, Kind
from layerwatch.activations.network import Network
from layerwatch.corruptions import images, tensors, tokens, writing
from layerwatch.corruptions.domains import Domain, ImageDomain, NumberDomain, TokenDomain
from layerwatch.corruptions.draws import Draws
from layerwatch.errors import unknown
from layerwatch.files.image_sets import to_bytes, to_unit

Corruption = Callable[..., torch.Tensor]


@dataclass(frozen=True)
class Bank:
    """The first corruption is the thesis's: it shuffles features between or within examples.

    `rewrites` change text, so they need examples that came as strings.
    """

    domain: type[Domain]
    corruptions: tuple[Corruption, ...]
    rewrites: tuple[Callable[[str, Random], str], ...] = ()


_OF_NUMBERS = tensors.feature_swap, tensors.noise, tensors.rescale, tensors.offset, tensors.dropout

BANKS: dict[Kind, Bank] = {
    "image": Bank(
        ImageDomain,
        (
            images.patch_swap,
            images.noise,
            images.dead_pixels,
            images.blur,
            images.sharpen,
            images.warp,
            images.orientation,
            images.compression,
            images.exposure,
            images.colour,
            images.haze,
            images.occlusion,
        ),
    ),
    "table": Bank(NumberDomain, _OF_NUMBERS),
    "signal": Bank(NumberDomain, (*_OF_NUMBERS, tensors.smoothing, tensors.clipping)),
    "tokens": Bank(
        TokenDomain,
        (tokens.token_shuffle, tokens.token_swap, tokens.rare_tokens, tokens.repetition),
        (
            writing.letter_case,
            writing.typos,
            writing.punctuation,
            writing.fragment,
            writing.symbols,
        ),
    ),
}


def corruption_names(form: InputForm, chosen: Iterable[str] | None = None) -> list[str]:
    """All that suit the inputs, or the chosen ones once they are known to exist."""
    known = list(named_corruptions(form.kind))
    if chosen is None:
        grey = form.kind == "image" and form.as_images(torch.empty(0, *form.shape)).shape[1] == 1
        return [name for name in known if not (grey and name == "colour")]
    for name in chosen:
        if name not in known:
            raise unknown(f"{form.kind} corruption", name, known)
    return list(chosen)


def corrupt_batches(
    clean: Sequence[Batch], form: InputForm, names: Iterable[str], count: int, seed: int
) -> Iterator[Batch]:
    """About `count` examples of each corruption, which do not depend on the other names."""
    by_shape = list(rebatch(clean, sum(map(len, clean))))
    bank = BANKS[form.kind]
    domain = bank.domain(form, by_shape)
    corruptions = {corruption.__name__: corruption for corruption in bank.corruptions}
    copies = count / sum(map(len, by_shape))
    for name in filter(corruptions.__contains__, names):
        draws = Draws(_own_seed(name, seed))
        for alike in by_shape:
            order = torch.cat([draws.order(len(alike)) for _ in range(math.ceil(copies))])
            for rows in order[: math.ceil(copies * len(alike))].split(form.batch_size):
                batch = alike.take(rows)
                original = batch.tensors[form.main]
                main = domain.apply(corruptions[name], batch, draws)
                main = (main.round() if original.dtype == torch.uint8 else main).to(original.dtype)
                changed = replace(batch, tensors=batch.tensors | {form.main: main}, corruption=name)
                if (differs := (main != original).reshape(len(main), -1).any(1)).any():
                    yield changed.take(differs)


def rewrite_batches(
    clean: Sequence[Batch],
    form: InputForm,
    names: Iterable[str],
    count: int,
    seed: int,
    network: Network,
) -> Iterator[Batch]:
    """The same for corruptions of text, which is rewritten and tokenized again."""
    rewrites = [rewrite for rewrite in BANKS[form.kind].rewrites if rewrite.__name__ in names]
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


def corrupt_images(images: torch.Tensor, name: str, seed: int) -> torch.Tensor:
    """8-bit images of shape (N, C, H, W), row for row."""
    corruption, draws = named_corruptions("image")[name], Draws(_own_seed(name, seed))
    return torch.cat([to_bytes(corruption(to_unit(part), draws)) for part in images.split(512)])


def corrupt_texts(texts: Sequence[str], name: str, seed: int) -> list[str]:
    """Texts, row for row. For a corruption of tokens, words stand in for them."""
    corruption, seed = named_corruptions("tokens")[name], _own_seed(name, seed)
    if corruption in BANKS["tokens"].rewrites:
        draws = Random(seed)
        return [corruption(text, draws) for text in texts]
    words, places = np.unique(" ".join(texts).split(), return_inverse=True)
    sizes = [len(text.split()) for text in texts]
    ids = pad_sequence(list(torch.from_numpy(places).split(sizes)), batch_first=True)
    changed = corruption(
        ids, torch.arange(ids.shape[1]) < torch.tensor(sizes)[:, None], Draws(seed)
    )
    return [" ".join(words[row[:size].numpy()]) for row, size in zip(changed, sizes, strict=True)]


def named_corruptions(kind: Kind) -> dict[str, Callable[..., Any]]:
    listed: list[Callable[..., Any]] = [*BANKS[kind].corruptions, *BANKS[kind].rewrites]
    return {one.__name__: one for one in listed}


def _own_seed(name: str, seed: int) -> int:
    return zlib.crc32(f"{name} {seed}".encode())
