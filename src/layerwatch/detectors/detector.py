"""The public face of the library."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from layerwatch.activations.identity import weight_versions
from layerwatch.activations.layers import matching_layers
from layerwatch.activations.network import Network
from layerwatch.activations.stand_in import LAYER, StandIn
from layerwatch.detectors.accuracy.estimate import TOLERANCE, require_tolerance
from layerwatch.detectors.accuracy.judge import worth_keeping
from layerwatch.detectors.adaptation.repair import Repair, repair
from layerwatch.detectors.fitted import FittedDetector, Settings
from layerwatch.detectors.fitting import Fitting
from layerwatch.detectors.given import (
    as_frame,
    column_or_values,
    file_names,
    in_own_terms,
    network_for,
    window_table,
    with_new_labels,
)
from layerwatch.detectors.groups import group_codes, require_one_each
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
from layerwatch.storage.archive import load_archive, save_archive

logger = logging.getLogger(__name__)


class Detector:
    """Tests whether a network's inputs have shifted away from a reference.

    >>> detector = Detector(model).fit(reference)  # doctest: +SKIP
    >>> detector.test(window).shifted  # doctest: +SKIP

    Args:
        model: Any module, Hugging Face pipeline or SentenceTransformer. It runs on its own device,
            and is left as it was. With None, tables and embeddings are tested alone.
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
        processor: Turns what you give into the model's input: a Hugging Face processor, or a
            function of one image, of one clip's samples or of a data frame.
    """

    def __init__(
        self,
        model: Any = None,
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
        processor: Callable[..., Any] | None = None,
    ) -> None:
        if model is None and any(
            one is not None for one in (layers, tokenizer, forward, processor)
        ):
            raise InputError("layers, tokenizer, forward and processor need a model.")
        own = StandIn(None) if model is None else model
        self._network = Network(own, tokenizer, forward, processor)
        names = [LAYER] if model is None else _listed(layers)
        matching_layers(self._network, names or ())
        chosen = make_method(method) if isinstance(method, str) else method
        if model is None and chosen.name != "default":
            raise InputError(f"The method {chosen.name} needs a model.")
        functions = forward is not None, processor is not None
        self.settings = Settings(
            chosen, float(alpha), int(seed), names, batch_size, kind, output, *functions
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
        *,
        columns: str | Sequence[str] | None = None,
        predictions: str | Sequence[str] | None = None,
    ) -> Detector:
        """Learn what clean data looks like, in one pass over it.

        Args:
            reference: Clean examples that the model was not trained on.
            labels: For estimating accuracy: each example's class, as a number from 0, a one-hot
                row or a name. A multi-label model takes rows of 0 and 1, or lists of labels, and a
                regression its targets. Labels that the model matches only by chance are refused.
                For a table, this and `groups` may be the name of a column.
            anomalies: Examples of a shift that you expect, to train on.
            groups: The cluster of each example, such as its document or its video.
            classes: The names of the model's classes or labels, in its own order.
            columns: The columns of a table to read; by default, all but ids, timestamps and text.
            predictions: With no model, the columns that hold its logged probabilities or values.
        """
        network, given = (
            self._network,
            Reference(reference, labels, anomalies, groups, None, classes),
        )
        with network.outside_autocast() as network.autocast:
            settings = replace(self.settings, autocast=network.autocast)
            if (frame := as_frame(reference, network)) is not None:
                from layerwatch.detectors.table_reference import fit_on_table

                named = _listed(columns) or frame.kept, _listed(predictions)
                network, fitted = fit_on_table(network, settings, frame, given, *named)
            elif columns or predictions or isinstance(labels, str) or isinstance(groups, str):
                raise InputError("A column was named, but the reference is no table.")
            else:
                if network.name is None:
                    network, settings = Network(StandIn(None)), replace(settings, output="other")
                fitted = Fitting({"": settings.method}, settings).fit(network, given)[1][""]
        self._network, self._fitted = network, fitted
        self._weight_versions = weight_versions(network)
        if labels is not None and self._fitted.accuracy is None:
            logger.warning(
                "Accuracy needs the default method, and a model that gives one row for each "
                "example: of any number of classes, or of up to 1,024 labels or targets. "
                "With no model, it needs the model's logged predictions."
            )
        return self

    def test(
        self, batch: Any, groups: Any = None, tolerance: float = TOLERANCE, *, ids: Any = None
    ) -> Result:
        """Test one window of any size, given in any of the forms that `fit` takes.

        Args:
            batch: The window's examples.
            groups: The cluster of each example, as for `fit`.
            tolerance: The loss of accuracy above which a shift is harmful.
            ids: What to call each example, or the name of a column that says so. Files have their
                names, and a table's column of ids is found.
        """
        with self._as_fitted() as (network, fitted):
            rows = window_table(network, fitted, batch)
            frame, tolerance = rows.frame if rows else None, require_tolerance(tolerance)
            codes = group_codes(column_or_values(frame, groups, "groups"))
            names = file_names(batch) if ids is None else column_or_values(frame, ids, "ids")
            window = read_window(network, fitted, rows or batch, worth_keeping(fitted))
            require_one_each("ids", names, len(window.scores))
            fitted = with_new_labels(fitted, rows) if rows else fitted
            result = judge_window(network, fitted, window, codes, tolerance)
        return (in_own_terms(result, rows) if rows else result).named(names)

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
        with self._as_fitted() as (network, fitted):
            if fitted.model is None:
                raise InputError("adapt needs a model, but the detector was fitted on data alone.")
            return repair(network, fitted, window_table(network, fitted, window) or window)

    def watch(
        self,
        false_alarm_every: float = 100_000,
        *,
        block: int = 1,
        share: float = 0.25,
        tolerance: float = TOLERANCE,
        on_alarm: Callable[[Alarm], Any] | None = None,
        resume: StrPath | None = None,
        history: StrPath | None = None,
        period: float = 3600,
    ) -> Monitor:
        """Watch the model's own forward passes, from now until the monitor is closed.

        With no model, give each batch to `Monitor.run`.

        Args:
            false_alarm_every: Clean examples between false alarms, at least and on average.
            block: For correlated traffic, the distance at which examples are independent.
            share: The part of each batch that is read, though never fewer than 16 examples.
            tolerance: The loss of accuracy above which a shift is harmful.
            on_alarm: Called once for each alarm, in the thread that found it.
            resume: A file written by `Monitor.save`.
            history: A folder to record the stream in, for `History` and the dashboard.
            period: The seconds that one record covers, unless an alarm or `close` comes sooner.
        """
        self._require_same_weights()
        guarantee = Guarantee(false_alarm_every, block)
        settings = share, tolerance, on_alarm, resume, history, period
        return Monitor(self._network, self.fitted, guarantee, *settings)

    def save(self, path: StrPath) -> None:
        """Write one file, which holds neither the model's weights nor any code."""
        save_archive(path, self.fitted)

    @classmethod
    def load(
        cls,
        path: StrPath,
        model: Any = None,
        tokenizer: Any = None,
        forward: Any = None,
        processor: Any = None,
    ) -> Detector:
        """Open a saved detector for the model that it was fitted on; any other is refused.

        A file holds no code, so pass `forward` and `processor` again. Only a fast tokenizer is
        stored in it.
        """
        fitted = load_archive(path, "detector")
        network = network_for(fitted, str(path), model, tokenizer, forward, processor)
        fitted.identity.require(network)
        detector = cls()
        detector.settings, detector._fitted, detector._network = fitted.settings, fitted, network
        detector._weight_versions = weight_versions(network)
        return detector

    @contextmanager
    def _as_fitted(self) -> Iterator[tuple[Network, FittedDetector]]:
        self._require_same_weights()
        with self._network.outside_autocast():
            yield self._network, self.fitted

    def _require_same_weights(self) -> None:
        identity = self.fitted.identity
        if (marks := weight_versions(self._network)) != self._weight_versions:
            identity.require(self._network)
            self._weight_versions = marks


def _listed(names: str | Sequence[str] | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else [*map(str, names)]
