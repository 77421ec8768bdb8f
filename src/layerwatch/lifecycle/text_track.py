"""Checks and retraining for a translation model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import pandas as pd
import torch

from layerwatch.detectors.corrupting import corrupt_texts
from layerwatch.errors import InputError, require, with_settings
from layerwatch.files.text_sets import TextSet, read_parallel
from layerwatch.lifecycle.track import Original, Weights
from layerwatch.lifecycle.versions import weights_digest
from layerwatch.models.fine_tuning import FineTuning, fine_tune
from layerwatch.models.translator import Translator
from layerwatch.robustness.cleaning.changes import Changes
from layerwatch.robustness.cleaning.texts import clean_parallel

_MOST_IN_GATE = 500


@dataclass
class TextTrack:
    """`lines` gives some that the model was not trained on; `language` is the translations'."""

    stores_traffic: ClassVar[bool] = True

    lines: Callable[[], TextSet]
    load: Callable[[], Translator]
    detector_settings: dict[str, Any]
    language: str

    def original(self) -> Original:
        lines = self.lines()
        lines = lines[lines.fingerprints().argsort()]
        # Equal lines share a fingerprint, and so a part.
        part = lines.fingerprints() % 4
        gate, training = (lines[(part == at).nonzero()[:, 0]].translated() for at in (0, 1))
        weights = dict(self.load().model.cpu().state_dict())
        reference = lines[(part > 1).nonzero()[:, 0]]
        return Original(weights, training, gate[:_MOST_IN_GATE], reference, trained_elsewhere=True)

    def configured(self) -> dict[str, str]:
        return {"weights": weights_digest(self.load().model.state_dict())}

    def build(self, weights: Weights) -> Translator:
        translator = self.load()
        translator.model.load_state_dict(weights)
        return translator

    def takes(self, name: str) -> bool:
        return name.lower().endswith((".txt", ".en"))

    def companions(self, name: str) -> list[str]:
        return [str(PurePosixPath(name).with_suffix(f".{self.language}"))]

    def read(self, path: Path, name: str, labelled: bool) -> TextSet:
        lines = read_parallel(path, self.language)
        if labelled and len(lines.translated()) < len(lines):
            raise InputError(f"{self.companions(name)[0]} does not translate each line of {name}.")
        return lines

    def inputs(self, subject: Translator, examples: TextSet) -> Any:
        return examples.sources

    def details(self, examples: TextSet) -> dict[str, Any]:
        return {"key": examples.fingerprints().numpy()}

    def labels(self, examples: TextSet) -> None:
        return None

    def require_fitting_labels(self, subject: Translator, examples: TextSet) -> None:
        """Translations have no numbers to get wrong."""

    def corruptions(self) -> list[str]:
        return ["token_shuffle", "typos", "fragment", "symbols"]

    def corrupt(self, examples: TextSet, name: str, seed: int, harsh: bool = False) -> TextSet:
        return replace(examples, sources=corrupt_texts(examples.sources, name, seed, harsh))

    def quality(self, subject: Translator, examples: TextSet) -> torch.Tensor:
        chrf = require("sacrebleu", "translation").CHRF()
        pairs = zip(subject.translate(examples.sources, width=1), examples.targets, strict=True)
        return torch.tensor([chrf.sentence_score(one, [right]).score for one, right in pairs]) / 100

    def train(self, weights: Weights, examples: TextSet, settings: dict[str, Any]) -> Weights:
        translator = self.build(weights)
        fine_tune(translator, examples, with_settings(FineTuning, settings))
        return dict(translator.model.cpu().state_dict())

    def clean(self, examples: TextSet) -> tuple[TextSet, Changes]:
        return clean_parallel(examples)

    def measure(self, subject: Translator, examples: TextSet) -> dict[str, pd.DataFrame]:
        """Attacks and certificates are for classifiers of images."""
        return {}
