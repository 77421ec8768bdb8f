"""The public face of the library."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from layerwatch.activations.feed import feed, open_reference
from layerwatch.activations.identity import edit_marks
from layerwatch.activations.layers import matching_layers
from layerwatch.activations.network import Network
from layerwatch.activations.outputs import require_meaning
from layerwatch.activations.sources import column_names
from layerwatch.detectors import stages
from layerwatch.detectors.accuracy.estimate import TOLERANCE, require_tolerance
from layerwatch.detectors.accuracy.fitting import label_numberings
from layerwatch.detectors.copies import CopiedExamples
from layerwatch.detectors.fitted import FittedDetector, Settings
from layerwatch.detectors.groups import group_codes
from layerwatch.detectors.method import Method
from layerwatch.detectors.registry import make_method
from layerwatch.detectors.result import Result
from layerwatch.detectors.stream.alarm import Alarm
from layerwatch.detectors.stream.monitor import Monitor
from layerwatch.detectors.stream.sequential_test import Guarantee
from layerwatch.detectors.verdict import give_verdict
from layerwatch.detectors.window import read_window
from layerwatch.errors import InputError, NotFittedError
from layerwatch.files.archive import load_archive, save_archive
from layerwatch.files.atomic import StrPath
from layerwatch.files.preparation import Preparation


class Detector:
    """Tests whether a network's inputs have shifted away from a reference.

    >>> detector = Detector(model).fit(reference)  # doctest: +SKIP
    >>> detector.test(window).shifted  # doctest: +SKIP

    Args:
        model: Any module. It runs on its own device, and is left as it was.
        alpha: The false-alarm rate of one test.
        seed: Fixes every random choice.
        layers: Names or patterns from `model.named_modules()`; chosen for you if None.
        method: A method's name, or an object with its settings.
        tokenizer: Needed for lists of strings.
        batch_size: Examples in one forward pass; chosen from their size if None.
        output: What the model returns, if that cannot be told from it: `logits`, `probabilities`,
            `log_probabilities`, `binary_logit`, `binary_probability`, `multi_label`, `regression`
            or `other`.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        alpha: float = 0.05,
        seed: int = 0,
        layers: str | Sequence[str] | None = None,
        method: str | Method = "default",
        tokenizer: Any = None,
        batch_size: int | None = None,
        output: str | None = None,
    ) -> None:
        self._network = Network(model, tokenizer)
        self._tokenizer, self._meaning = tokenizer, require_meaning(output)
        names = None if layers is None else [layers] if isinstance(layers, str) else list(layers)
        matching_layers(self._network, names or ())
        chosen = make_method(method) if isinstance(method, str) else method
        self.settings = Settings(chosen, float(alpha), int(seed), names, batch_size)
        self._fitted: FittedDetector | None = None
        self._edit_marks = edit_marks(self._network)

    @property
    def fitted(self) -> FittedDetector:
        if self._fitted is None:
            raise NotFittedError("The detector is not fitted: call fit(reference) first.")
        return self._fitted

    def fit(
        self, reference: Any, labels: Any = None, anomalies: Any = None, groups: Any = None
    ) -> "Detector":
        """Learn what clean data looks like, in one pass over it.

        Args:
            reference: Clean examples that the model was not trained on.
            labels: Each example's class, as a number from 0, a one-hot row or a name, for
                estimating accuracy. Labels that the model matches only by chance are refused.
            anomalies: Examples of a shift that you expect, to train on.
            groups: The cluster of each example, such as its document or its video.
        """
        try:
            self._fit(reference, labels, anomalies, group_codes(groups))
        except CopiedExamples as copies:
            if isinstance(reference, Iterator):
                raise
            self._fit(reference, labels, anomalies, copies.groups)
        if columns := column_names(reference):
            self._fitted = replace(self.fitted, preparation=Preparation(columns=columns))
        return self

    def _fit(
        self, reference: Any, labels: Any, anomalies: Any, groups: torch.Tensor | None
    ) -> None:
        network, settings = self._network, self.settings
        method, seed = settings.method, settings.seed
        split = stages.Split(seed, groups)
        with network.undisturbed(seed):
            opened = open_reference(
                network, reference, settings.batch_size, self._meaning, labels is not None
            )
            form = opened.form
            sensors = method.plan_sensors(network, form, opened.survey, settings.layers, seed)
            classes = label_numberings(labels, sensors, opened.survey.meaning, network.model)
            own = None if anomalies is None else feed(network, form, anomalies)
            corrupted = stages.corrupt(network, opened, [method], split, own, labels)
            readings = stages.extract_activations(network, corrupted, sensors, split)
        kept = method.filter_sensors(readings, seed)
        aggregator = stages.fit_aggregator(method, readings, kept, seed)
        self._fitted = FittedDetector.assemble(settings, network, readings, aggregator, classes)
        self._edit_marks = edit_marks(network)

    def test(self, batch: Any, groups: Any = None, tolerance: float = TOLERANCE) -> Result:
        """Test one window of any size, given in any of the forms that `fit` takes.

        A shift is harmful if it costs more accuracy than `tolerance`.
        """
        self._require_same_weights()
        if self.fitted.preparation is not None:
            self.fitted.preparation.require_order(column_names(batch) or [])
        codes, tolerance = group_codes(groups), require_tolerance(tolerance)
        window = read_window(self._network, self.fitted, batch)
        return give_verdict(self.fitted, window, codes, tolerance, self._tokenizer)

    def watch(
        self,
        false_alarm_every: float = 100_000,
        *,
        block: int = 1,
        share: float = 0.25,
        tolerance: float = TOLERANCE,
        on_alarm: Callable[[Alarm], Any] | None = None,
        resume: StrPath | None = None,
    ) -> Monitor:
        """Watch the model's own forward passes, from now until the monitor is closed.

        Args:
            false_alarm_every: Clean examples between false alarms, at least and on average.
            block: For correlated traffic, the distance at which examples are independent.
            share: The part of each batch that is read, though never fewer than 16 examples.
            on_alarm: Called once for each alarm, in the thread that found it.
            resume: A file written by `Monitor.save`.
        """
        self._require_same_weights()
        guarantee = Guarantee(false_alarm_every, block)
        return Monitor(self._network, self.fitted, guarantee, share, tolerance, on_alarm, resume)

    def save(self, path: StrPath) -> None:
        """Write one file, which holds neither the model's weights nor any code."""
        save_archive(path, self.fitted)

    @classmethod
    def load(cls, path: StrPath, model: nn.Module, tokenizer: Any = None) -> "Detector":
        """Open a saved detector for the model that it was fitted on; any other is refused."""
        fitted = load_archive(path)
        if not isinstance(fitted, FittedDetector):
            raise InputError(f"{path} is a Layerwatch file, but not a detector.")
        if fitted.tokenizer is not None and tokenizer is None:
            tokenizer = fitted.tokenizer.build()
        elif fitted.tokenizer is not None:
            fitted.tokenizer.require(tokenizer)
        detector = cls(model, tokenizer=tokenizer)
        fitted.identity.require(detector._network)
        detector.settings, detector._fitted = fitted.settings, fitted
        return detector

    def _require_same_weights(self) -> None:
        identity = self.fitted.identity
        if (marks := edit_marks(self._network)) != self._edit_marks:
            identity.require(self._network)
            self._edit_marks = marks
