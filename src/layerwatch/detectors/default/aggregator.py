"""The fitted default method."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.activations.sensors import CLASSES, INPUT
from layerwatch.detectors.calibration import Calibration
from layerwatch.detectors.default.explanation import on_the_scale_of, source_evidence, suspicion
from layerwatch.detectors.default.resemblance import Signatures, resemblance
from layerwatch.detectors.default.scorer import Scorer
from layerwatch.detectors.default.window_statistics import (
    cell_statistic,
    chance_of_leading,
    direction_statistics,
    mean_statistics,
    missing_class_statistic,
    novelty_statistic,
    outlier_p_value,
    score_statistics,
    weigh_by_suspicion,
)
from layerwatch.detectors.method import Aggregator, Description, Explanation
from layerwatch.statistics.permutation import combined_p_value, tail_shares
from layerwatch.statistics.sequential import Alternative, Bet, Loss

_MEANS = {"input": "input_mean", "layers": "layer_mean", "classes": "class_balance"}
_OF_SCORES = ((1, 0.25), (1, 0.5), (1, 1), (0.95, 2), (0.9, 4), (0.4, 3), (0.1, 2), (0.1, 4))
_OF_COORDINATES = ((1, 0.35), (1, 1))
_OF_CLASSES = (Loss(below=-0.5, left=0.03), Loss(below=-0.5, left=0.2))
_LEADING_COORDINATES = {INPUT: 24, CLASSES: 16}
_OF_EACH_LAYER = 3
_OUTLIERS_SHARE, _LEADING_SHARE = 0.001, 0.1  # Of α.


@dataclass(frozen=True)
class PermutationTest(Aggregator):
    """Permutes a window among calibration examples; `weights` shares α among the statistics."""

    follows_runs = True

    sensors: ChannelSummaries
    scorer: Scorer
    weights: dict[str, float]
    signatures: Signatures | None

    def describe(self, values: torch.Tensor) -> Description:
        return self.scorer.describe(self.sensors, values)

    def layer_distances(self, evidence: torch.Tensor) -> torch.Tensor:
        return self.scorer.layer_distances(evidence)

    def p_value(self, clean: Calibration, window: torch.Tensor, draws: int, seed: int) -> float:
        at, permutations = (
            self.scorer.columns,
            (len(window), clean.resampler(len(window), draws, seed)),
        )
        scores, coordinates, classes = (
            torch.cat([clean.evidence[:, part], window[:, part]])
            for part in (at.scores, at.coordinates, at.common_classes)
        )
        runs = {"odds": at.odds, "distance": slice(at.distances.start, at.scores.stop)}
        statistics = score_statistics(scores, runs, *permutations)
        runs = {_MEANS[name]: run for name, run in at.coordinate_groups.items()}
        statistics |= mean_statistics(coordinates, runs, *permutations)
        if self.scorer.recognizer and "suspect_mean" in self.weights:
            inner = slice(0, at.coordinate_groups["layers"].stop)
            weighed = weigh_by_suspicion(coordinates[:, inner], scores[:, at.odds][:, :1])
            statistics |= mean_statistics(weighed, {"suspect_mean": inner}, *permutations)
        if self.scorer.directions:
            directions = torch.cat([clean.evidence[:, at.direction], window[:, at.direction]])
            signs = torch.stack([scores[:, at.odds.start], scores[:, at.distances].mean(1)], 1)
            statistics |= direction_statistics(directions, signs, *permutations)
        if self.scorer.novelty:
            statistics["novelty"] = novelty_statistic(scores[:, at.novelty], permutations[1])
        if self.scorer.common_classes:
            statistics["missing_class"] = missing_class_statistic(classes, permutations[1])
        if self.scorer.cells:
            bins = torch.cat([clean.evidence[:, at.cells], window[:, at.cells]])
            statistics["cells"] = cell_statistic(bins, *permutations)
        used = [name for name in self.weights if name in statistics]
        shares = tail_shares(torch.stack([statistics[name] for name in used], 1))
        # The weights favour a few shifted examples among clean ones, but runs shift as a whole.
        weights = torch.tensor(
            [self.weights[name] if clean.run_length == 1 else 1 for name in used]
        )
        ranked = combined_p_value(shares, weights)
        usual = clean.derived("scores", lambda rows: clean.worst_of_runs(self.scores(clean, rows)))
        worst = clean.worst_of_runs(self.scores(clean, window))
        gross = max(1 / (draws + 1), outlier_p_value(usual, worst) / _OUTLIERS_SHARE)
        # Clean data has rare odd kinds too. Only a cautious p-value leaves room for meeting one.
        if not clean.is_outnumbered(len(window)):
            gross = max(gross, chance_of_leading(usual, worst) / _LEADING_SHARE)
        return min(clean.cautious(ranked, len(window)), gross)

    def scores(self, clean: Calibration, evidence: torch.Tensor) -> torch.Tensor:
        at, levels = self.scorer.columns, torch.tensor([0.5, 0.99])
        weights = torch.zeros(at.scores.stop)
        # The odds of any corruption count twice as much as all distances together.
        weights[at.distances], weights[at.odds][:1] = 1, 2 * len(at.distance_of)
        weights[at.novelty] = len(at.distance_of)
        quantiles = clean.derived("quantiles", lambda rows: rows[:, at.scores].quantile(levels, 0))
        return suspicion(evidence[:, at.scores], quantiles, weights)

    def novelty(
        self, clean: Calibration, evidence: torch.Tensor, scores: torch.Tensor
    ) -> torch.Tensor:
        if not self.scorer.novelty:
            return scores
        column = self.scorer.columns.novelty.start
        scales = clean.derived(
            "scales",
            lambda rows: torch.stack([rows[:, column], self.scores(clean, rows)]).sort().values,
        )
        found = on_the_scale_of(evidence[:, column], *scales)
        # Damage that no clean example comes near stays suspect among new things too.
        return torch.where(scores > scales[1, -1], scores.maximum(found), found)

    def explain(self, clean: Calibration, window: torch.Tensor) -> Explanation:
        at = self.scorer.columns
        ordered = clean.ordered(at.scores)
        variance, mean = clean.derived("moments", partial(torch.var_mean, dim=0))
        sources = {}
        for name, column in at.distance_of.items():
            run = at.coordinates_of[name]
            moments = mean[run], variance[run]
            sources[name] = source_evidence(
                ordered[column], window[:, column], moments, window[:, run]
            )
        return Explanation(sources, resemblance(self.scorer, self.signatures, clean, window))

    def for_streams(self) -> tuple[ChannelSummaries, list[Bet]]:
        """Bets that some score rises, a leading coordinate moves either way, or a class goes."""
        at = self.scorer.columns
        every = range(at.common_classes.stop)
        leading = [
            column
            for name, run in at.coordinates_of.items()
            for column in every[run][: _LEADING_COORDINATES.get(name, _OF_EACH_LAYER)]
        ]
        rising = every[at.odds][:1], every[at.odds][1:], every[at.distances], every[at.novelty]
        bets = [bet for columns in rising for bet in _spread(columns, [1], _OF_SCORES, 0.3)]
        bets += _spread(leading, [1, -1], _OF_COORDINATES, 0.1)
        return self.sensors, bets + _spread(every[at.common_classes], [-1], _OF_CLASSES, 0.4)


def _spread(
    columns: Sequence[int], signs: list[int], alternatives: Sequence[Alternative], weight: float
) -> list[Bet]:
    triples = list(itertools.product(signs, columns, alternatives))
    return [Bet(column, one, weight / len(triples), sign) for sign, column, one in triples]
