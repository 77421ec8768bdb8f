"""Learn from the reference's labels, which also hold for its corrupted copies."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from layerwatch.activations.channel_summaries import INPUT, MOST_CLASSES, ChannelSummaries
from layerwatch.activations.classes import numberings
from layerwatch.activations.outputs import Meaning, require_classes
from layerwatch.activations.sensors import Sensors
from layerwatch.detectors.accuracy.estimator import AccuracyEstimator, SecondOpinion, cues
from layerwatch.detectors.accuracy.label_check import fitting_labels
from layerwatch.detectors.default.aggregator import PermutationTest
from layerwatch.detectors.method import Aggregator, Readings
from layerwatch.statistics import perceptron

logger = logging.getLogger(__name__)

_CLEAN_WEIGHT = 3
_STEPS = 300
_FEATURE_NOISE = 0.5
_RIDGE = 1e-4


def label_numberings(
    labels: Any, sensors: Sensors, meaning: Meaning, model: nn.Module
) -> list[torch.Tensor]:
    """The ways to read the labels as classes; none if accuracy will not be estimated."""
    if labels is None:
        return []
    if meaning != "other":
        require_classes(meaning, "Estimating accuracy from labels")
    if not isinstance(sensors, ChannelSummaries) or not sensors.classes:
        logger.warning(
            "Accuracy needs the default method, and a classifier of up to %d classes.",
            MOST_CLASSES,
        )
        return []
    return numberings(labels, sensors.classes, model)


def fit_estimator(
    readings: Readings, aggregator: Aggregator, numberings: Sequence[torch.Tensor], seed: int
) -> AccuracyEstimator | None:
    """None without labels. Labels that the model's answers do not fit are refused."""
    if not numberings:
        return None
    assert isinstance(aggregator, PermutationTest)
    count, scorer, columns = aggregator.sensors.classes, aggregator.scorer, aggregator.columns
    classes = fitting_labels(
        numberings,
        torch.cat([readings.rows["fit"], readings.rows["calibration"]]),
        torch.cat([readings.fit[:, -count:], readings.calibration[:, -count:]]),
    )
    learnt = scorer.recognizer.corruptions if scorer.recognizer else []
    parts = {"fit": readings.fit} | {n: readings.corrupted[n] for n in learnt if n in readings.rows}
    # Summaries of an image say which corruption it has, but little about its class.
    width = 0 if readings.form.kind == "table" else aggregator.sensors.input_width
    first = 2 * width + 1 if width else 0
    features = torch.cat([scorer.features(one[:, columns])[:, first:] for one in parts.values()])
    softmax = torch.cat([one[:, -count:] for one in parts.values()])
    rows = torch.cat([readings.rows[name] for name in parts])
    weights = torch.where(torch.arange(len(rows)) < len(readings.fit), _CLEAN_WEIGHT, 1)
    opinions = _opinions(features, softmax, classes[rows], rows, weights, seed)

    distances = [at for at, n in enumerate(scorer.measured, scorer.odds_width) if n != INPUT]
    truth = classes[readings.rows["calibration"]]
    prior = (classes.bincount(minlength=count) + 0.5).double()
    none = torch.zeros(0)
    draft = AccuracyEstimator(opinions, first, distances, prior / prior.sum(), none, none, 0, 0, 1)
    chunks = (part[:, columns] for part in readings.calibration.split(2048))
    examined = torch.cat([draft.examine(part, *scorer.describe(part)) for part in chunks])
    answers, signs = examined[:, count].long(), examined[:, count + 1 :]
    # One example's worth of the overall mean serves a class that is never the answer.
    totals = signs.mean(0).repeat(count, 1).index_add_(0, answers, signs)
    usual = totals / (1 + answers.bincount(minlength=count))[:, None]
    accuracy = float((answers == truth).double().mean())
    return replace(
        draft,
        usual=usual,
        spread=(signs - usual[answers]).std(0) + 0.01,
        accuracy=accuracy,
        size=len(truth),
        scale=accuracy / max(1e-6, float(signs[:, -1].mean())),
    )


def _opinions(
    features: torch.Tensor,
    softmax: torch.Tensor,
    classes: torch.Tensor,
    rows: torch.Tensor,
    weights: torch.Tensor,
    seed: int,
) -> list[SecondOpinion]:
    """Two probes, each blended on the half of the examples that it has not learnt."""
    generator, half = torch.Generator().manual_seed(seed), rows.unique(return_inverse=True)[1] % 2
    noisy = features + _FEATURE_NOISE * torch.randn(features.shape, generator=generator)
    probes, heard = [], torch.empty_like(softmax)
    for side in (0, 1):
        own = (half != side).nonzero()[:, 0]
        steps = min(_STEPS, max(60, len(own) // 10))
        drawn = own[torch.randint(len(own), (steps, perceptron.BATCH), generator=generator)]
        start = perceptron.initial_weights(features.shape[1], softmax.shape[1], generator)
        probes.append(perceptron.descend(start, noisy, drawn, classes[drawn]))
        heard[half == side] = perceptron.forward(probes[-1], features[half == side]).softmax(1)
    blend = _logistic(cues(softmax, heard), softmax.argmax(1) == classes, weights)
    return [SecondOpinion(probe, blend) for probe in probes]


def _logistic(inputs: torch.Tensor, outcomes: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Weighted logistic regression with a little ridge, by Newton's method."""
    inputs, weights = inputs.double(), weights.double() / weights.sum()
    slopes, ridge = inputs.new_zeros(inputs.shape[1]), _RIDGE * torch.eye(inputs.shape[1])
    for _ in range(10):
        chances = (inputs @ slopes).sigmoid()
        curvature = (inputs.T * weights * chances * (1 - chances)) @ inputs + ridge
        gradient = inputs.T @ (weights * (outcomes.double() - chances)) - _RIDGE * slopes
        slopes = slopes + torch.linalg.solve(curvature, gradient)
    return slopes.float()
