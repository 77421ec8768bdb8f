"""The public face of the library."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from torch import nn

from layerwatch.activations.identity import weight_versions
from layerwatch.activations.layers import matching_layers
from layerwatch.activations.network import Network
from layerwatch.activations.sources import column_names
from layerwatch.detectors.accuracy.estimate import TOLERANCE, require_tolerance
from layerwatch.detectors.accuracy.judge import worth_keeping
from layerwatch.detectors.adaptation.repair import Repair, repair
from layerwatch.detectors.fitted import FittedDetector, Settings
from layerwatch.detectors.fitting import Fitting
from layerwatch.detectors.groups import group_codes
from layerwatch.detectors.method import Method
from layerwatch.detectors.reference import Reference
from layerwatch.detectors.registry import make_method
from layerwatch.detectors.result import Alarm, Result
from layerwatch.detectors.stream.monitor import Monitor
from layerwatch.detectors.stream.sequential_test import Guarantee
from layerwatch.detectors.verdict import judge_window
from layerwatch.detectors.window import read_window
from layerwatch.errors import InputError, NotFittedError
from layerwatch.files.atomic import StrPath
from layerwatch.files.preparation import Preparation
from layerwatch.storage.archive import load_archive, save_archive

logger = logging.getLogger(__name__)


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
        kind: What the inputs are, if their shape misleads: `image`, `text`, `table`, `signal` or
            `embedding`.
        forward: Runs the model in place of `model(batch)`, as `forward(batch)` or as
            `forward(model, batch)`.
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
        kind: str | None = None,
        forward: Callable[..., Any] | None = None,
    ) -> None:
        self._network = Network(model, tokenizer, forward)
        names = None if layers is None else [layers] if isinstance(layers, str) else list(layers)
        matching_layers(self._network, names or ())
        chosen = make_method(method) if isinstance(method, str) else method
        self.settings = Settings(
            chosen, float(alpha), int(seed), names, batch_size, kind, output, forward is not None
        )
        self._fitted: FittedDetector | None = None
        self._weight_versions = weight_versions(self._network)

    @property
    def fitted(self) -> FittedDetector:
        """All that `save` writes."""
        if self._fitted is None:
            raise NotFittedError("The detector is not fitted: call fit(reference) first.")
        return self._fitted

    def fit(
        self,
        reference: Any,
        labels: Any = None,
        anomalies: Any = None,
        groups: Any = None,
        classes: Sequence[str] | None = None,
    ) -> "Detector":
        """Learn what clean data looks like, in one pass over it.

        Args:
            reference: Clean examples that the model was not trained on.
            labels: For estimating accuracy: each example's class, as a number from 0, a one-hot
                row or a name. A multi-label model takes rows of 0 and 1, or lists of labels, and a
                regression its targets. Labels that the model matches only by chance are refused.
            anomalies: Examples of a shift that you expect, to train on.
            groups: The cluster of each example, such as its document or its video.
            classes: The names of the model's classes or labels, in its own order.
        """
        preparation = Preparation(columns=names) if (names := column_names(reference)) else None
        fitting = Fitting({"": self.settings.method}, self.settings)
        given = Reference(reference, labels, anomalies, groups, preparation, classes)
        self._fitted = fitting.fit(self._network, given)[1][""]
        self._weight_versions = weight_versions(self._network)
        if labels is not None and self._fitted.accuracy is None:
            logger.warning(
                "Accuracy needs the default method, and a model that gives one row for each "
                "example: of any number of classes, or of up to 1,024 labels or targets."
            )
        return self

    def test(self, batch: Any, groups: Any = None, tolerance: float = TOLERANCE) -> Result:
        """Test one window of any size, given in any of the forms that `fit` takes.

        Args:
            batch: The window's examples.
            groups: The cluster of each example, as for `fit`.
            tolerance: The loss of accuracy above which a shift is harmful.
        """
        self._require_fitting(batch)
        codes, tolerance = group_codes(groups), require_tolerance(tolerance)
        window = read_window(self._network, self.fitted, batch, worth_keeping(self.fitted))
        return judge_window(self._network, self.fitted, window, codes, tolerance)

    def adapt(self, window: Any) -> Repair:
        """Adapt a copy of the network to a shifted window, without labels.

        >>> repair = detector.adapt(window)  # doctest: +SKIP
        >>> outputs = repair.model(more_of_the_same)  # doctest: +SKIP

        Your own model is not changed. The copy suits this shift, and no longer clean data, and
        needs a detector of its own.

        Args:
            window: Shifted examples, in any of the forms that `fit` takes. Hundreds work best.

        Returns:
            The copy, or the original if there is no shift or if adapting might not help.
        """
        self._require_fitting(window)
        return repair(self._network, self.fitted, window)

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
            tolerance: The loss of accuracy above which a shift is harmful.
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
    def load(
        cls, path: StrPath, model: nn.Module, tokenizer: Any = None, forward: Any = None
    ) -> "Detector":
        """Open a saved detector for the model that it was fitted on; any other is refused.

        A file holds no code, so pass `forward` again. Only a fast tokenizer is stored in it.
        """
        fitted = load_archive(path, "detector")
        if fitted.settings.has_forward and forward is None:
            raise InputError(f"{path} was fitted with forward=. Pass the same function to load.")
        if fitted.tokenizer is not None and tokenizer is None:
            tokenizer = fitted.tokenizer.build()
        elif fitted.tokenizer is not None:
            fitted.tokenizer.require(tokenizer)
        detector = cls(model, tokenizer=tokenizer, forward=forward)
        fitted.identity.require(detector._network)
        detector.settings, detector._fitted = fitted.settings, fitted
        return detector

    def _require_fitting(self, window: Any) -> None:
        self._require_same_weights()
        if self.fitted.preparation is not None:
            self.fitted.preparation.require_order(column_names(window) or [])

    def _require_same_weights(self) -> None:
        identity = self.fitted.identity
        if (marks := weight_versions(self._network)) != self._weight_versions:
            identity.require(self._network)
            self._weight_versions = marks
