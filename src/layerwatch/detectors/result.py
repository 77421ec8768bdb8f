"""The answer to one test."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from layerwatch.detectors.accuracy.estimate import AccuracyEstimate
from layerwatch.files.atomic import StrPath, write_atomically
from layerwatch.reports.pages import render

_EFFECT_WORDS = ((0.05, "trivial"), (0.2, "small"), (0.5, "medium"), (float("inf"), "large"))


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """A window's verdict, with what is needed to act on it.

    Attributes:
        p_value: The chance of a window this unusual, had nothing shifted.
        effect: How far the layers' activations moved, in standard deviations of clean data.
        layers: Each layer's evidence, as minus log10 of an approximate p-value.
        input_evidence: The same for summaries of the input itself.
        scores: One for each example, in the data's order; higher is more suspect.
        suspects: The rows of the most suspect examples, worst first.
        resembles: The corruption that a shifted window is like, if there is one.
        accuracy: The estimate with its interval, for a classifier fitted with labels.
        cautions: Mistakes that could explain the shift.
        previews: An image or a text for each suspect.
        names: What to call each example in reports, in place of its row.
    """

    method: str
    alpha: float
    p_value: float
    effect: float
    layers: dict[str, float]
    input_evidence: float | None
    scores: np.ndarray
    suspects: list[int]
    resembles: str | None
    accuracy: AccuracyEstimate | None = None
    cautions: list[str] = field(default_factory=list)
    previews: list[np.ndarray | str] = field(default_factory=list)
    names: Sequence[str] | None = None

    @property
    def shifted(self) -> bool:
        return self.p_value <= self.alpha

    @property
    def estimated_accuracy(self) -> float | None:
        return None if self.accuracy is None else self.accuracy.value

    @property
    def harmful(self) -> bool | None:
        return None if self.accuracy is None else self.accuracy.harmful

    @property
    def size(self) -> int:
        return len(self.scores)

    @property
    def effect_in_words(self) -> str:
        return next(word for limit, word in _EFFECT_WORDS if self.effect < limit)

    @property
    def headline(self) -> str:
        verdict = "Shift detected" if self.shifted else "No shift detected"
        examples = "1 example" if self.size == 1 else f"{self.size:,} examples"
        return f"{verdict} in {examples} (p = {self.p_value:.3g}, alpha = {self.alpha:g})"

    def name_of(self, row: int) -> str:
        return f"row {row}" if self.names is None else self.names[row]

    def __repr__(self) -> str:
        facts = {"effect": f"{self.effect:.2f}"}
        if self.shifted:
            facts["effect"] += f" ({self.effect_in_words})"
            strongest = sorted(self.layers.items(), key=lambda item: -item[1])[:3]
            felt = [name for name, evidence in strongest if evidence >= 1]
            felt += ["the input itself"] if (self.input_evidence or 0) >= 1 else []
            facts["felt in"] = ", ".join(felt) or "no one layer"
            facts["resembles"] = self.resembles or "no known corruption"
            facts["suspects"] = ", ".join(map(self.name_of, self.suspects[:5]))
        if self.accuracy is not None:
            facts["accuracy"] = str(self.accuracy)
        if self.cautions:
            facts["caution"] = " ".join(self.cautions)
        return "\n".join(
            [self.headline, *(f"  {key + ':':<11}{text}" for key, text in facts.items())]
        )

    def _repr_html_(self) -> str:
        return render("result_body.html", result=self)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as in the JSON."""
        plain = ("shifted", "p_value", "alpha", "method", "size", "effect", "resembles", "layers")
        suspects = [
            {"row": row, "name": self.name_of(row), "score": float(self.scores[row])}
            for row in self.suspects
        ]
        return {key: getattr(self, key) for key in plain} | {
            "input_evidence": self.input_evidence,
            "estimated_accuracy": self.estimated_accuracy,
            "accuracy": self.accuracy and asdict(self.accuracy),
            "harmful": self.harmful,
            "cautions": self.cautions,
            "suspects": suspects,
            "scores": self.scores.tolist(),
        }

    def to_json(self, path: StrPath | None = None) -> str:
        """Return the JSON, and write it if `path` is given."""
        return _written(json.dumps(self.to_dict(), allow_nan=False), path)

    def to_html(self, path: StrPath | None = None) -> str:
        """Return a page that needs no network, and write it if `path` is given."""
        return _written(render("result.html", result=self), path)


def _written(text: str, path: StrPath | None) -> str:
    if path is not None:
        write_atomically(path, text)
    return text
