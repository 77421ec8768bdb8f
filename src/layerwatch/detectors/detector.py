"""The public face of the library."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from layerwatch.activations.channel_summaries import INPUT
from layerwatch.activations.feed import feed, open_reference
from layerwatch.activations.identity import edit_marks
from layerwatch.activations.layers import matching_layers
from layerwatch.activations.network import Network
from layerwatch.detectors import stages
from layerwatch.detectors.fitted import FittedDetector, Settings
from layerwatch.detectors.groups import as_units, group_codes, require_one_each
from layerwatch.detectors.method import Method
from layerwatch.detectors.previews import preview
from layerwatch.detectors.registry import make_method
from layerwatch.detectors.result import Result
from layerwatch.detectors.window import read_window
from layerwatch.errors import InputError, NotFittedError
from layerwatch.files.archive import load_archive, save_archive
from layerwatch.files.atomic import StrPath
from layerwatch.statistics.permutation import count_subsets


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
    ) -> None:
        self._network = Network(model, tokenizer)
        self._tokenizer = tokenizer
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
            labels: One for each example. The test itself does not use them.
            anomalies: Examples of a shift that you expect, to train on.
            groups: The cluster of each example, such as its document or its video.
        """
        network, settings = self._network, self.settings
        method, seed = settings.method, settings.seed
        split = stages.Split(seed, group_codes(groups))
        with network.undisturbed(seed):
            opened = open_reference(network, reference, settings.batch_size)
            form = opened.form
            sensors = method.plan_sensors(network, form, opened.survey, settings.layers, seed)
            own = None if anomalies is None else feed(network, form, anomalies)
            corrupted = stages.corrupt(network, opened, [method], split, own, labels)
            readings = stages.extract_activations(network, corrupted, sensors, split)
        kept = method.filter_sensors(readings, seed)
        aggregator = stages.fit_aggregator(method, readings, kept, seed)
        self._fitted = FittedDetector.assemble(settings, network, readings, aggregator)
        self._edit_marks = edit_marks(network)
        return self

    def test(self, batch: Any, groups: Any = None) -> Result:
        """Test one window of any size, given in any of the forms that `fit` takes."""
        fitted, network = self.fitted, self._network
        alpha, seed = self.settings.alpha, self.settings.seed
        self._require_same_weights()
        codes, aggregator = group_codes(groups), fitted.aggregator
        # A model or data set that draws random numbers must not repeat the reference's.
        with network.undisturbed(seed + 1):
            window = read_window(network, fitted, batch)
        require_one_each("groups", codes, len(window.scores))
        units = window.evidence
        if codes is not None or aggregator.groups is not None:
            calibration, units = as_units(
                (aggregator.calibration, aggregator.groups),
                (units, None if codes is None else codes[window.rows]),
            )
            aggregator = replace(aggregator, calibration=calibration, groups=None)  # type: ignore[type-var]
        _require_reachable(alpha, aggregator.calibration, units)
        p_value = aggregator.p_value(units, max(2000, math.ceil(10 / alpha)) - 1, seed)
        explanation = aggregator.explain(units)
        return Result(
            method=self.settings.method.name,
            alpha=alpha,
            p_value=p_value,
            effect=window.effect,
            layers={name: value for name, value in explanation.sources.items() if name != INPUT},
            input_evidence=explanation.sources.get(INPUT),
            scores=window.scores.numpy(),
            suspects=[int(example.rows) for example in window.suspects],
            resembles=explanation.resembles if p_value <= alpha else None,
            previews=[preview(one, fitted.form, self._tokenizer) for one in window.suspects],
        )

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
        if (marks := edit_marks(self._network)) != self._edit_marks:
            self.fitted.identity.require(self._network)
            self._edit_marks = marks


def _require_reachable(alpha: float, calibration: torch.Tensor, window: torch.Tensor) -> None:
    needed = math.ceil(1 / alpha)
    ways = count_subsets(len(calibration) + len(window), len(window), needed)
    if ways < needed:
        raise InputError(
            f"alpha = {alpha:g} cannot be reached: a window of {len(window)} against "
            f"{len(calibration)} calibration examples or groups gives no p-value below 1/{ways}. "
            "Use a larger reference or window, or a larger alpha."
        )
