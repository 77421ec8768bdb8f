"""The one record of a verdict."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any, Self

import numpy as np

from layerwatch.detectors.accuracy.estimate import ACCURACY, MEAN_ABSOLUTE_ERROR, AccuracyEstimate
from layerwatch.detectors.changes.change import Change
from layerwatch.detectors.changes.profile import Preview
from layerwatch.detectors.wording import CLEAR, INPUT_ITSELF, by_likeness, printed, strength
from layerwatch.files.atomic import StrPath, write_atomically
from layerwatch.reports.pages import render
from layerwatch.storage.archive import load_archive, save_archive

_EFFECT_WORDS = ((0.05, "trivial"), (0.2, "small"), (0.5, "medium"), (float("inf"), "large"))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Result:
    """The verdict of a test, an alarm or a scheduled check, with what is needed to act on it.

    Attributes:
        shifted: Whether a shift was found.
        method: The name of the detector's method.
        model: What the network is called, or None if the data was tested alone.
        time: When the verdict was given, in ISO 8601.
        alpha: The false-alarm rate of a test. A stream has another guarantee, and None here.
        p_value: The chance of a window this unusual, had nothing shifted; None for a stream.
        effect: How far the layers' activations moved, in standard deviations of clean data.
            A monitor does not measure it.
        layers: Each layer's evidence, as minus log10 of an approximate p-value.
        input_evidence: The same for summaries of the input itself.
        columns: For a table, each column's evidence, strongest first. It allows for the number of
            columns, and is clear from 2 up.
        left_out: The columns that were not read, each with the reason.
        changes: Up to 48 columns and measured properties, before and after, strongest first.
        rising_words: For shifted text, the words that have clearly become commoner, each with the
            share of texts that had it in the reference and that have it now.
        falling_words: The same for words that have become rarer.
        independent: How many independent examples there were, once a run or a group and all
            repeats of one input each count as one.
        scores: One for each example, in the data's order; higher is more suspect.
        suspects: The rows of the most suspect examples, worst first.
        suspect_scores: Their scores.
        suspect_names: What reports call them: your id, a file, a line or a row.
        suspect_groups: A number for each of them, which those that are alike share.
        previews: For each of them an image, a text, or a table's cells by their columns.
        ordinary: The same for a few ordinary examples of the reference.
        resembles: The corruption that a shifted window is clearly like, `new content` for things
            that the network has not seen, `repeats` if it holds nothing but repeats, or None.
        accuracy: The estimate with its interval, for a detector that was fitted with labels.
        class_shares: For a classifier, the estimated share of each class, in the model's order.
        class_changes: Up to three classes whose share has clearly changed: by name or number, the
            share in the reference and the share now.
        cautions: Mistakes that could explain the shift, and limits of the reference.
    """

    shifted: bool
    method: str
    model: str | None
    time: str = field(default_factory=lambda: datetime.now().astimezone().isoformat("T", "seconds"))
    alpha: float | None = None
    p_value: float | None = None
    effect: float | None = None
    layers: dict[str, float]
    input_evidence: float | None
    columns: dict[str, float] = field(default_factory=dict)
    left_out: dict[str, str]
    changes: list[Change] = field(default_factory=list)
    rising_words: dict[str, list[float]] = field(default_factory=dict)
    falling_words: dict[str, list[float]] = field(default_factory=dict)
    independent: int
    scores: np.ndarray
    suspects: list[int]
    suspect_scores: list[float]
    suspect_names: list[str]
    suspect_groups: list[int]
    previews: list[Preview]
    ordinary: list[Preview] = field(default_factory=list)
    resembles: str | None
    accuracy: AccuracyEstimate | None
    class_shares: np.ndarray | None = None
    class_changes: dict[str, list[float]] | None = None
    cautions: list[str] = field(default_factory=list)

    @property
    def estimated_accuracy(self) -> float | None:
        """The estimate alone; None for a regression, or for a detector fitted without labels."""
        return None if self.accuracy is None else self.accuracy.of(ACCURACY)

    @property
    def estimated_f1(self) -> float | None:
        """The estimated F1, whenever there is an estimated accuracy; see `AccuracyEstimate`."""
        return None if self.accuracy is None else self.accuracy.f1

    @property
    def estimated_error(self) -> float | None:
        """A regression's estimated mean absolute error, if it was fitted with its targets."""
        return None if self.accuracy is None else self.accuracy.of(MEAN_ABSOLUTE_ERROR)

    @property
    def harmful(self) -> bool | None:
        """Whether a shift costs more than the tolerance; None without labels, or if in doubt."""
        return None if self.accuracy is None else self.accuracy.harmful

    @property
    def size(self) -> int:
        """The number of examples that the result describes."""
        return len(self.scores)

    @property
    def effect_in_words(self) -> str:
        """`trivial`, `small`, `medium` or `large`."""
        return next(word for limit, word in _EFFECT_WORDS if (self.effect or 0) < limit)

    @property
    def headline(self) -> str:
        """The verdict in one line."""
        verdict = "Shift detected" if self.shifted else "No shift detected"
        examples = "1 example" if self.size == 1 else f"{self.size:,} examples"
        test = "" if self.p_value is None else f" (p = {self.p_value:.3g}, alpha = {self.alpha:g})"
        return f"{verdict} in {examples}{test}"

    @property
    def estimates(self) -> dict[str, str]:
        """Changed class shares, accuracy or error, and F1, as a person reads them."""
        changes = [
            f"{name} from {old:.1%} to {new:.1%}"
            for name, (old, new) in (self.class_changes or {}).items()
        ]
        found = {"classes": ", ".join(changes)} if changes else {}
        if (estimate := self.accuracy) is not None:
            found["accuracy" if estimate.metric == ACCURACY else "error"] = str(estimate)
        if estimate and estimate.f1 is not None and estimate.reference_f1 is not None:
            found["F1"] = f"{estimate.f1:.3f}, against {estimate.reference_f1:.3f} on the reference"
        return found

    @property
    def clear_changes(self) -> list[Change]:
        """Those of `changes` that chance cannot explain. Without a shift there are none."""
        return [one for one in self.changes if self.shifted and one.evidence >= CLEAR]

    @property
    def felt_in(self) -> dict[str, float]:
        """The layers with clear evidence of a shift, in running order, each on a scale up to 10."""
        sources = {INPUT_ITSELF: self.input_evidence or 0} | self.layers if self.layers else {}
        least = CLEAR + math.log10(max(1, len(sources)))
        return {name: strength(e) for name, e in sources.items() if self.shifted and e >= least}

    @property
    def examples_by_likeness(self) -> dict[str, list[tuple[str, Preview]]]:
        """Under a title each: groups of like suspects, the others, and the ordinary examples."""
        return by_likeness(self)

    def named(self, names: Sequence[Any] | None) -> Self:
        """A copy that calls the suspects by these names, given one for each row."""
        if names is None:
            return self
        listed = names.tolist() if hasattr(names, "tolist") else names
        return replace(self, suspect_names=[str(listed[row]) for row in self.suspects])

    def __repr__(self) -> str:
        return printed(self)

    def _repr_html_(self) -> str:
        return render("result_body.html", result=self, strength=strength)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as in the JSON. It has only clear evidence, on a scale up to 10."""
        plain = ("shifted", "p_value", "alpha", "method", "model", "size", "effect", "resembles")
        own = self.suspects, self.suspect_names, self.suspect_scores, self.suspect_groups
        keys, felt = ("row", "name", "score", "group"), self.felt_in
        clear = {name: e for name, e in self.columns.items() if self.shifted and e >= CLEAR}
        changes = [
            asdict(replace(one, evidence=strength(one.evidence))) for one in self.clear_changes
        ]
        return {key: getattr(self, key) for key in plain} | {
            "independent": self.independent,
            "input_evidence": felt.pop(INPUT_ITSELF, None),
            "layers": felt,
            "columns": {name: strength(evidence) for name, evidence in clear.items()},
            "left_out": self.left_out,
            "changes": changes,
            "rising_words": self.rising_words,
            "falling_words": self.falling_words,
            "estimated_accuracy": self.estimated_accuracy,
            "estimated_f1": self.estimated_f1,
            "estimated_error": self.estimated_error,
            "class_shares": None if self.class_shares is None else self.class_shares.tolist(),
            "class_changes": self.class_changes,
            "accuracy": self.accuracy and asdict(self.accuracy),
            "harmful": self.harmful,
            "cautions": self.cautions,
            "suspects": [dict(zip(keys, one, strict=True)) for one in zip(*own, strict=True)],
            "scores": self.scores.tolist(),
        }

    def to_json(self, path: StrPath | None = None) -> str:
        """Return the JSON, and write it if `path` is given."""
        return _written(json.dumps(self.to_dict(), allow_nan=False), path)

    def to_html(self, path: StrPath | None = None) -> str:
        """Return a page that needs no network, and write it if `path` is given."""
        return _written(render("result.html", result=self, strength=strength), path)

    def save(self, path: StrPath) -> None:
        """Write the whole result, with its previews, for `Result.load`."""
        save_archive(path, self)

    @staticmethod
    def load(path: StrPath) -> Result:
        """Open a saved result, alarm or check."""
        result: Result = load_archive(path, "result | alarm")
        return result


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Alarm(Result):
    """A shift in a stream. The other fields describe the examples that were read since it began.

    Attributes:
        at: The example that settled it. Examples count from 0, over the whole stream.
        began: Where the shift probably began.
    """

    at: int
    began: int

    @property
    def headline(self) -> str:
        """The verdict in one line."""
        return f"Shift at example {self.at:,}, since about {self.began:,}"

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as in the JSON."""
        return {"at": self.at, "began": self.began} | super().to_dict()


def _written(text: str, path: StrPath | None) -> str:
    if path is not None:
        write_atomically(path, text)
    return text
