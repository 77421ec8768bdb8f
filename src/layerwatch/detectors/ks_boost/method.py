"""Fit the method of Nosivskoy (2023), chapter 2."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from layerwatch.activations.layers import (
    block_taps,
    last_calls,
    leaf_taps,
    named_taps,
    transformer_taps,
)
from layerwatch.activations.network import Network
from layerwatch.activations.sampled_outputs import SampledOutputs
from layerwatch.activations.sensors import source_names
from layerwatch.activations.survey import Survey
from layerwatch.activations.token_outputs import TokenOutputs
from layerwatch.detectors.ks_boost.aggregator import BoostedKs
from layerwatch.detectors.ks_boost.trees import Trees
from layerwatch.detectors.ks_evidence import surprise
from layerwatch.detectors.method import ANOMALIES, Layers, Readings
from layerwatch.errors import InputError
from layerwatch.inputs.form import InputForm
from layerwatch.statistics.ks import KsReference, uniformity_p_values

_SENSORS_AT_ONCE = 256
_FILTER_WINDOWS = 40
_FILTER_LEVEL = 0.05
_TRAINING_SIZES = (10, 20, 50, 100, 200)


@dataclass(frozen=True)
class KsBoost:
    """The thesis method: CatBoost over the KS p-values of single outputs.

    Attributes:
        sensors: How many outputs to sample from the layers; None reads them all.
        keep: How many of the most important ones remain.
        train_on: The corruptions to learn from; by default the thesis's own, or your anomalies.
        training_windows: How many windows CatBoost learns from.
        trees: How many trees it grows.
    """

    name: ClassVar[str] = "ks_boost"
    learns: ClassVar[bool] = True

    sensors: int | None = 2048
    keep: int = 64
    train_on: Sequence[str] | None = None
    training_windows: int = 1000
    trees: int = 100

    @property
    def reads(self) -> str:
        return f"outputs_{self.sensors}"

    def corruptions(self, form: InputForm, has_anomalies: bool) -> list[str]:
        if self.train_on is not None:
            return form.corruptions(self.train_on)
        return [ANOMALIES] if has_anomalies else form.kind.suitable_corruptions()[:1]

    def examples_per_corruption(self, form: InputForm, reference_size: int) -> int:
        return min(2000, 2 * form.kind.most_corrupted, math.ceil(0.4 * reference_size))

    def plan_sensors(
        self, network: Network, form: InputForm, found: Survey, layers: Layers, seed: int
    ) -> SampledOutputs | TokenOutputs:
        named = None if layers is None else named_taps(network, found, layers)
        if not form.kind.has_tokens:
            return SampledOutputs.plan(named or leaf_taps(network, found), self.sensors, seed)
        taps = last_calls(
            named or transformer_taps(network, found) or block_taps(network, found), found
        )
        return TokenOutputs(SampledOutputs.plan(taps, self.sensors, seed, by_channel=True))

    def filter_sensors(self, readings: Readings[Any], seed: int) -> torch.Tensor:
        """Keep the sensors whose p-values on clean windows pass for uniform."""
        anchor, spare = _halves(readings.fit, seed)
        generator = np.random.default_rng(seed)
        # Larger windows would all share the anchor's own sampling error.
        size = min(50, max(2, len(spare) // 20))
        windows = np.stack(
            [generator.choice(len(spare), size, False) for _ in range(_FILTER_WINDOWS)]
        )
        p_values = _window_p_values(anchor, [spare], torch.arange(anchor.shape[1]), [windows])
        uniform = torch.from_numpy(uniformity_p_values(p_values.T) > _FILTER_LEVEL)
        return uniform.nonzero()[:, 0] if uniform.any() else torch.arange(len(uniform))

    def fit_aggregator(self, readings: Readings[Any], kept: torch.Tensor, seed: int) -> BoostedKs:
        if not readings.corrupted:
            raise InputError("No corruption changes these examples; pass ks_boost anomalies=.")
        anchor, spare = _halves(readings.fit, seed)
        anomalous = list(readings.corrupted.values())
        windows, shifted = self._training_windows(len(spare), sum(map(len, anomalous)), seed)
        features = surprise(_window_p_values(anchor, [spare, *anomalous], kept, windows))
        if not np.ptp(features, axis=0).any():
            raise InputError("Every sensor is constant on this reference; use the default method.")
        importance = self._boost(features, shifted, seed).get_feature_importance()
        best = np.sort(np.argsort(-importance, kind="stable")[: self.keep])
        columns = kept[best]
        layers = source_names(readings.sensors)[kept.numpy()]
        by_layer: dict[str, float] = defaultdict(float)
        for layer, percent in zip(layers, importance, strict=True):
            by_layer[str(layer)] += float(percent) / 100
        trees = Trees.of(self._boost(features[:, best], shifted, seed, monotone=True))
        return BoostedKs(readings.sensors.keep(columns), columns, trees, dict(by_layer))

    def _training_windows(
        self, clean: int, anomalous: int, seed: int
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Windows of several sizes; every second one has a random share of anomalies."""
        generator = np.random.default_rng([seed, 1])
        sizes = sorted({min(size, max(2, clean // 4)) for size in _TRAINING_SIZES})
        pairs = math.ceil(self.training_windows / len(sizes) / 2)
        windows = []
        for size in sizes:
            rows = np.stack([generator.choice(clean, size, False) for _ in range(2 * pairs)])
            for window in rows[1::2]:
                count = min(anomalous, math.ceil(size * generator.uniform(0.1, 1)))
                window[:count] = clean + generator.choice(anomalous, count, False)
            windows.append(rows)
        return windows, np.arange(2 * pairs * len(sizes)) % 2

    def _boost(
        self, features: np.ndarray, shifted: np.ndarray, seed: int, monotone: bool = False
    ) -> Any:
        """With `monotone`, a smaller p-value never makes a window look cleaner."""
        from catboost import CatBoostClassifier

        model = CatBoostClassifier(
            iterations=self.trees,
            learning_rate=0.1,
            depth=4,
            border_count=32,
            rsm=min(1, max(0.05, 200 / features.shape[1])),
            monotone_constraints=[1] * features.shape[1] if monotone else None,
            random_seed=seed,
            allow_writing_files=False,
            verbose=False,
        )
        return model.fit(features, shifted)


def _halves(values: torch.Tensor, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """An anchor to test windows against, and spare examples to draw them from."""
    order = torch.randperm(len(values), generator=torch.Generator().manual_seed(seed))
    return values[order[::2]], values[order[1::2]]


def _window_p_values(
    anchor: torch.Tensor,
    pools: list[torch.Tensor],
    columns: torch.Tensor,
    windows: list[np.ndarray],
) -> np.ndarray:
    """P-values of shape (windows, sensors). A window lists rows of the joined pools."""
    parts = []
    for some in columns.split(_SENSORS_AT_ONCE):
        reference = KsReference(anchor[:, some])
        located = reference.locate(torch.cat([pool[:, some] for pool in pools]))
        parts.append(np.hstack([reference.p_values(located.take(w, axis=2)) for w in windows]))
    return np.vstack(parts).T
