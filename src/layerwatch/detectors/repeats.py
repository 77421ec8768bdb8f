"""Count an input that comes again and again, beyond what the reference has, only once."""

from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.special import pdtrc

from layerwatch.detectors.copies import fingerprints
from layerwatch.inputs.batch import Batch, mask_of
from layerwatch.inputs.form import InputForm

REPEATS = "repeats"  # What a frozen window or stream resembles.
FEW_INPUTS = 8

_COMMON = 0.01
_UNLIKELY = 1e-3
_PROBE = 5
_DISCRETE = 0.9  # The share of the reference that recurs.
_MOST_FREQUENT = (
    10  # In a stream, an input counts at up to so many times its rate in the reference.
)
_REMEMBERED = 2048
# Repeats in a row that mean a frozen source. A server may begin with a long warm-up.
_FROZEN, _FROZEN_AT_START = 300, 1000


def content_prints(form: InputForm, batch: Batch) -> torch.Tensor:
    """Fingerprints of the inputs, which are the same under any padding of their tokens."""
    main, mask = batch.tensors[form.main], mask_of(batch.tensors)
    if mask is not None and mask.shape == main.shape and main.ndim == 2:
        real = mask != 0
        main = ((main + 1) * real).gather(1, (~real).byte().argsort(dim=1, stable=True))
    prints = fingerprints(Batch({"": main}, batch.rows)).cpu()
    for key in form.others:
        prints = 31 * prints + fingerprints(Batch({"": batch.tensors[key]}, batch.rows)).cpu()
    return prints


def both_prints(form: InputForm, batch: Batch) -> dict[str, torch.Tensor]:
    """Those `prints`, and fingerprints of the `whole` batch as it is."""
    prints = content_prints(form, batch)
    return {"prints": prints, "whole": prints if len(batch.tensors) == 1 else fingerprints(batch)}


@dataclass(frozen=True, eq=False)
class RepeatRates:
    """How often clean inputs recur: the `rates` of the sorted `prints`, and that of any other.

    A rate of 0 marks a probe: one input that abounds among others that never recur. One that
    is nearly all of the data is its usual case.
    """

    prints: torch.Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))
    rates: torch.Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.float64))
    other: float = 0.0

    @classmethod
    def of(cls, prints: torch.Tensor) -> RepeatRates:
        distinct, counts = prints.unique(return_counts=True)
        once, twice, rates = (
            int((counts == 1).sum()),
            int((counts == 2).sum()),
            counts.double() / len(prints),
        )
        if once > len(prints) / 2 or (counts == 1).double().mean() > 0.95:
            rates[(rates >= _COMMON) & (rates < 0.8) & (counts > 4)] = 0
        # Good and Turing's estimate for an input that was seen once.
        return cls(
            distinct[counts > 1],
            rates[counts > 1],
            min(2, 2 * twice / max(1, once)) / len(prints) * bool(once),
        )

    def __call__(self, prints: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each input's rate, and whether it is a probe."""
        known = torch.isin(prints, self.prints)
        rates = torch.full((len(prints),), self.other, dtype=torch.float64)
        rates[known] = self.rates[torch.searchsorted(self.prints, prints[known])]
        if self.rates.sum() >= _DISCRETE:
            # Frequencies are all that such data has, and a new value is a shift. Zeros are padding.
            return torch.where(known | (prints != 0), 1.0, 0).double(), ~known & (prints == 0)
        return rates, known & (rates == 0)

    def counted(self, prints: torch.Tensor) -> torch.Tensor:
        """Which examples of a window are evidence. An input that recurs too often keeps its due."""
        distinct, codes, counts = prints.unique(return_inverse=True, return_counts=True)
        rates, probes = self(distinct)
        expected = rates * len(prints)
        excess = torch.from_numpy(
            pdtrc((counts - 2).clamp_min(0).numpy(), 3 * expected.numpy()) < _UNLIKELY
        )
        excess &= rates < _COMMON
        probes |= excess & (counts >= _PROBE * counts.median())
        due = torch.where(excess, expected.round().clamp_min(1), counts) * ~probes
        order, turn = codes.argsort(stable=True), torch.empty_like(codes)
        turn[order] = torch.arange(len(codes)) - (counts.cumsum(0) - counts)[codes[order]]
        return turn < due[codes]


@dataclass(frozen=True)
class RecentInputs:
    """A stream's latest distinct inputs, oldest first, with the read at which each last counted.

    `streak` holds the few inputs that have been all of the stream since the position `since`.
    """

    prints: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    counted_at: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    streak: tuple[int, ...] = ()
    since: int = 0
    reported: bool = False


class RepeatFilter:
    """Passes the examples of a stream that are evidence, and notices when the stream freezes."""

    def __init__(self, rates: RepeatRates, state: RecentInputs) -> None:
        self._rates, self._streak = rates, set(state.streak)
        self._counted_at = dict(zip(state.prints.tolist(), state.counted_at.tolist(), strict=True))
        self._since, self._reported = state.since, state.reported

    @property
    def state(self) -> RecentInputs:
        prints, reads = np.array(list(self._counted_at.items()), np.int64).reshape(-1, 2).T
        return RecentInputs(prints, reads, tuple(self._streak), self._since, self._reported)

    def __call__(
        self, prints: torch.Tensor, positions: torch.Tensor, read: int
    ) -> tuple[torch.Tensor, list[tuple[int, int]]]:
        """Which examples count, and from where to where the stream was found frozen."""
        memory, counted, frozen = self._counted_at, [], []
        columns = prints, positions, *self._rates(prints)
        for turn, (key, at, rate, probe) in enumerate(
            zip(*(one.tolist() for one in columns), strict=True), read
        ):
            last = memory.pop(key, None)
            counted.append(
                not probe and (last is None or (turn - last) * rate * _MOST_FREQUENT >= 1)
            )
            memory[key] = turn if counted[-1] or last is None else last
            if len(memory) > _REMEMBERED:
                del memory[next(iter(memory))]
            self._streak.add(key)
            if counted[-1] or len(self._streak) > FEW_INPUTS:
                self._streak, self._since, self._reported = {key}, at, False
            needed = _FROZEN if len(memory) > FEW_INPUTS else _FROZEN_AT_START
            if at - self._since >= needed and not self._reported:
                frozen.append((self._since, at))
                self._reported = True
        return torch.tensor(counted, dtype=torch.bool), frozen
