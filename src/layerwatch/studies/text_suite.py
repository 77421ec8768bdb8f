"""News with sets of other sentences, and the windows that the protocol draws from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from layerwatch.files.text_sets import TextSet
from layerwatch.studies.suite import CLEAN, NO_SHIFT, Protocol, Shift, Window

MATCHED = "length_matched"

_LENGTH_BINS = 10


@dataclass(frozen=True)
class TextSuite:
    """A shift puts lines of its own set in place of a share δ of the pool."""

    versions: dict[str, TextSet]

    def rows(self, version: str, pool: torch.Tensor) -> torch.Tensor:
        return pool if version == CLEAN else torch.arange(len(self.versions[version]))

    def windows(self, pool: torch.Tensor, protocol: Protocol, split: int) -> Iterator[Window]:
        """A cell that needs more lines than its set has is left out; no window repeats a line."""
        generator = np.random.default_rng([protocol.seed, split, 1])
        shifts = [Shift(name, name, "text") for name in self.versions if name != CLEAN]
        cells = [(NO_SHIFT, 0.0), *((one, delta) for one in shifts for delta in protocol.deltas)]
        # Windows that hold nearly the whole pool are all one window.
        drawn = [size for size in protocol.sizes if size < 0.9 * len(pool)]
        for size in (size for size in protocol.sizes if size <= len(pool)):
            for shift, delta in cells:
                stock = len(self.versions[shift.version])
                if round(delta * size) > stock:
                    continue
                wanted = protocol.windows if delta else protocol.clean_windows / max(1, len(drawn))
                for _ in range(int(np.ceil(wanted / protocol.splits)) if size in drawn else 1):
                    positions = generator.choice(len(pool), size, replace=False)
                    shifted = generator.choice(len(pool), size, False) < delta * len(pool)
                    shifted &= shifted.cumsum() <= stock
                    substitutes = generator.choice(stock, shifted.sum(), replace=False)
                    parts = map(torch.tensor, (positions, shifted, substitutes))
                    yield Window(shift, delta, size, *parts)

    def sample(self, counts: Mapping[str, int], seed: int) -> TextSuite:
        """At most so many random lines of each named set."""
        generator = torch.Generator().manual_seed(seed)
        sets = {name: self.versions[name] for name in counts if name in self.versions}
        return TextSuite(
            {
                name: lines[torch.randperm(len(lines), generator=generator)[: counts[name]]]
                for name, lines in sets.items()
            }
        )


def text_suite(
    news: TextSet, shifted: Mapping[str, TextSet], match_lengths: Sequence[str], seed: int
) -> TextSuite:
    """Adds a set of lines from `match_lengths` whose word counts are distributed as the news's."""
    stock = TextSet.join(shifted[name] for name in match_lengths if name in shifted)
    matched = match_length(stock, news, seed) if len(stock) else stock
    return TextSuite({CLEAN: news, **shifted} | ({MATCHED: matched} if len(matched) else {}))


def match_length(lines: TextSet, like: TextSet, seed: int) -> TextSet:
    """The largest sample of `lines` with the same share as `like` in each decile of its length."""
    edges = like.word_counts().float().quantile(torch.arange(1, _LENGTH_BINS) / _LENGTH_BINS)
    own, wanted = (torch.bucketize(one.word_counts().float(), edges) for one in (lines, like))
    shares = wanted.bincount(minlength=_LENGTH_BINS) / len(wanted)
    size = (own.bincount(minlength=_LENGTH_BINS) / shares)[shares > 0].min()
    order = torch.randperm(len(lines), generator=torch.Generator().manual_seed(seed))
    parts = [
        order[own[order] == at][: round(float(size * share))] for at, share in enumerate(shares)
    ]
    return lines[torch.cat(parts)]
