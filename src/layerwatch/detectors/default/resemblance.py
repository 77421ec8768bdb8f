"""Name what a shifted window is like, or nothing where a name would be a guess."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from scipy.special import bdtrc

from layerwatch.activations.sensors import INPUT
from layerwatch.detectors.calibration import Calibration
from layerwatch.detectors.default.explanation import normal_scores
from layerwatch.detectors.default.scorer import Scorer
from layerwatch.detectors.method import NEW_CONTENT

_FLAGGED, _SMALLEST_SHARE = 0.98, 0.04
# The part of the votes that a corruption needs, and of the window's move that it must explain.
_MAJORITY, _EXPLAINED = 0.68, 0.78
_WAYS = 4
_CLEAR = 2.0  # In standard errors.


@dataclass(frozen=True)
class Signatures:
    """For each corruption, the few orthonormal `axes` along which it moves distances and means."""

    axes: torch.Tensor

    @classmethod
    def fit(cls, evidence: Sequence[torch.Tensor]) -> Signatures:
        """From distances and coordinates: those of clean examples, then each corruption's."""
        clean, *corrupted = (one.double() - evidence[0].mean(0) for one in evidence)
        usual, axes = clean.T @ clean / len(clean), []
        for rows in corrupted:
            ways = torch.linalg.eigh(rows.T @ rows / len(rows) - usual)[1][:, -_WAYS:]
            axes.append(torch.linalg.qr(torch.column_stack([rows.mean(0), ways]))[0])
        return cls(torch.stack(axes).float())

    def explains(self, corruption: int, clean: torch.Tensor, window: torch.Tensor) -> bool:
        """The recognizer must choose one of its corruptions. This asks whether that one fits."""
        along = [rows @ self.axes[corruption] for rows in (clean, window)]
        return _squared_move(*along) >= _EXPLAINED * _squared_move(clean, window)


def _squared_move(*sides: torch.Tensor) -> float:
    """Between the means of two samples, less what chance would give."""
    by_chance = sum(rows.var(0, correction=0).sum() / max(1, len(rows) - 1) for rows in sides)
    return float((sides[0].mean(0) - sides[1].mean(0)).square().sum() - by_chance)


def resemblance(
    scorer: Scorer, signatures: Signatures | None, clean: Calibration, window: torch.Tensor
) -> str | None:
    """A corruption's name, `NEW_CONTENT`, or None."""
    at = scorer.columns
    if scorer.recognizer:
        both = [rows[:, at.odds] for rows in (clean.evidence, window)]
        best, majority = _most_voted(*both)
        if signatures is None:
            return scorer.recognizer.corruptions[best] if majority >= 0.4 else None
        both = [at.means(rows) for rows in (clean.evidence, window)]
        if majority >= _MAJORITY and signatures.explains(best, *both):
            return scorer.recognizer.corruptions[best]
    return NEW_CONTENT if _is_new(scorer, clean, window) else None


def _most_voted(clean_odds: torch.Tensor, odds: torch.Tensor) -> tuple[int, float]:
    """The corruption that a surplus of flagged examples is most taken for, and its part of them."""
    threshold, names = clean_odds[:, 0].quantile(_FLAGGED), odds.shape[1] - 1

    def votes(rows: torch.Tensor) -> torch.Tensor:
        return rows[rows[:, 0] > threshold, 1:].argmax(1).bincount(minlength=names)

    usual, counted = (votes(clean_odds) + 0.5) / len(clean_odds), votes(odds)
    surplus = (counted / len(odds) - usual).clamp_min(0)
    best = int(surplus.argmax())
    by_chance = bdtrc(int(counted[best]) - 1, len(odds), float(usual[best]))
    real = surplus[best] >= _SMALLEST_SHARE and by_chance < 0.05
    return best, float(surplus[best] / surplus.sum()) if real else 0


def _is_new(scorer: Scorer, clean: Calibration, window: torch.Tensor) -> bool:
    if (novelty := scorer.novelty) is None:
        return False
    at = scorer.columns
    moves = normal_scores(clean.ordered(at.scores), window[:, at.scores]).mean(0)
    damage = [
        *moves[at.odds][:1],
        *(moves[i] for name, i in at.distance_of.items() if name == INPUT),
    ]
    error = (1 / len(window) + 1 / len(clean)) ** 0.5
    return float(moves[at.novelty]) >= max(
        [_CLEAR * error, *(novelty.lead * float(x) for x in damage)]
    )
