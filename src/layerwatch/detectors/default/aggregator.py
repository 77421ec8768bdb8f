"""The fitted default method."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import torch

from layerwatch.activations.channel_summaries import CLASSES, INPUT, ChannelSummaries
from layerwatch.detectors.default.explanation import resemblance, source_evidence, suspicion
from layerwatch.detectors.default.scorer import Scorer
from layerwatch.detectors.default.window_statistics import (
    mean_statistics,
    score_statistics,
    weigh_by_suspicion,
)
from layerwatch.detectors.method import Explanation
from layerwatch.files.archive import storable
from layerwatch.statistics.permutation import combined_p_value, tail_shares


@storable
@dataclass(frozen=True)
class PermutationTest:
    """Permutes a window among calibration examples; `weights` shares α among the statistics."""

    sensors: ChannelSummaries
    columns: torch.Tensor
    calibration: torch.Tensor
    groups: torch.Tensor | None
    scorer: Scorer
    weights: dict[str, float]

    def evidence(self, values: torch.Tensor) -> torch.Tensor:
        return self.scorer.evidence(values)

    def p_value(self, window: torch.Tensor, draws: int, seed: int) -> float:
        odds, scores = self.scorer.odds_width, self._score_width
        widths = self.scorer.coordinate_widths
        first, last = widths.get(INPUT, 0), sum(widths.values()) - widths.get(CLASSES, 0)
        ranked = torch.cat([self.calibration[:, :scores], window[:, :scores]])
        coordinates = torch.cat([self.calibration[:, scores:], window[:, scores:]])
        permutations = len(window), draws, seed
        runs = {"odds": slice(0, odds), "distance": slice(odds, scores)}
        statistics = score_statistics(ranked, runs, *permutations)
        runs = {
            "input_mean": slice(0, first),
            "layer_mean": slice(first, last),
            "class_balance": slice(last, sum(widths.values())),
        }
        statistics |= mean_statistics(coordinates, runs, *permutations)
        if odds and "suspect_mean" in self.weights:
            weighed = weigh_by_suspicion(coordinates[:, :last], ranked[:, :1])
            statistics |= mean_statistics(weighed, {"suspect_mean": slice(0, last)}, *permutations)
        used = [name for name in self.weights if name in statistics]
        shares = tail_shares(torch.stack([statistics[name] for name in used], 1))
        return combined_p_value(shares, torch.tensor([self.weights[name] for name in used]))

    def scores(self, evidence: torch.Tensor) -> torch.Tensor:
        # The odds of any corruption count twice as much as all distances together.
        odds, distances = self.scorer.odds_width, len(self.scorer.measured)
        weights = torch.tensor([2.0 * distances, *[0.0] * odds][:odds] + [1.0] * distances)
        return suspicion(evidence[:, : self._score_width], self._quantiles, weights)

    def explain(self, window: torch.Tensor) -> Explanation:
        odds = self.scorer.odds_width
        ends = itertools.accumulate(
            self.scorer.coordinate_widths.values(), initial=self._score_width
        )
        runs = itertools.starmap(slice, itertools.pairwise(ends))
        variance, mean = self._moments
        sources = {
            name: source_evidence(
                self._sorted_scores[column],
                window[:, column],
                (mean[run], variance[run]),
                window[:, run],
            )
            for column, (name, run) in enumerate(
                zip(self.scorer.measured, runs, strict=False), odds
            )
        }
        if self.scorer.recognizer is None:
            return Explanation(sources)
        names = self.scorer.recognizer.corruptions
        return Explanation(
            sources, resemblance(self.calibration[:, :odds], window[:, :odds], names)
        )

    @property
    def _score_width(self) -> int:
        return self.scorer.odds_width + len(self.scorer.measured)

    @cached_property
    def _sorted_scores(self) -> torch.Tensor:
        return self.calibration[:, : self._score_width].T.contiguous().sort().values

    @cached_property
    def _quantiles(self) -> torch.Tensor:
        return self._sorted_scores.quantile(torch.tensor([0.5, 0.99]), dim=1)

    @cached_property
    def _moments(self) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.var_mean(self.calibration, 0)
