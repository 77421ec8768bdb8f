"""The words that have become commoner or rarer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from layerwatch.inputs.words import words_of

_MOST_WORDS, _MOST_TEXTS, _SHOWN = 10_000, 5000, 10
# A rarer word could give one text of the reference away.
_FEWEST_TEXTS = 3
_FALSE_WORDS, _CLEAR_RATIO = 0.02, 1.5

Shares = dict[str, list[float]]


@dataclass(frozen=True)
class Vocabulary:
    """In how many of so many `texts` each common word occurs, and any other at most: `rare`.

    `total` is the sum of those counts over all words.
    """

    counts: dict[str, int]
    rare: int
    texts: int
    total: int

    @classmethod
    def of(cls, texts: Sequence[str]) -> Vocabulary:
        counts, size = _count(texts)
        ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
        common = {word: n for word, n in ranked[:_MOST_WORDS] if n >= _FEWEST_TEXTS}
        rare = max([n for _, n in ranked[len(common) :][:1]], default=0)
        return cls(common, rare, size, counts.total())

    def changes(self, texts: Sequence[str], inflation: float) -> tuple[Shares, Shares]:
        """The words that clearly rose and fell, with the share of texts that had and have each.

        A word must also gain or lose among all words, since longer texts have more of every one.
        """
        counts, size = _count(texts)
        words = sorted(counts.keys() | self.counts.keys())
        if not counts or not self.total:
            return {}, {}
        old = np.array([self.counts.get(word, self.rare) for word in words], float)
        new = np.array([counts[word] for word in words], float)
        shares = np.array([[self.counts.get(word, 0) for word in words], new]).T / [
            self.texts,
            size,
        ]
        part, found = counts.total() / (counts.total() + self.total), []
        for more, less, chance, side in (new, old, part, 1), (old, new, 1 - part, 0):
            # The binomial tail, of counts that runs and repeats have made fewer.
            tails = betainc(more / inflation + 1e-9, less / inflation + 1, chance)
            clear = shares[:, side] > _CLEAR_RATIO * shares[:, 1 - side]
            # Only the words that occur often enough could ever pass.
            tried = max(1, int((chance ** ((more + less) / inflation) < _FALSE_WORDS).sum()))
            best = np.lexsort((-more, np.where(clear, tails, 1)))[:_SHOWN]
            chosen = [at for at in best if clear[at] and tails[at] * tried < _FALSE_WORDS]
            found.append({words[at]: shares[at].tolist() for at in chosen})
        return found[0], found[1]


def _count(texts: Sequence[str]) -> tuple[Counter[str], int]:
    some = texts[:: 1 + len(texts) // (_MOST_TEXTS + 1)]
    return Counter(word for text in some for word in words_of(text)), len(some)
