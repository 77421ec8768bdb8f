"""Learn from the reference's labels, which also hold for its corrupted copies."""

from dataclasses import replace
from typing import Any

import torch
from torch.nn import functional

from layerwatch.activations.sensors import CLASSES, runs_of
from layerwatch.detectors.accuracy.estimator import (
    AccuracyEstimator,
    SecondOpinion,
    class_features,
    cues,
)
from layerwatch.detectors.method import Aggregator, Readings
from layerwatch.statistics import perceptron

_CLEAN_WEIGHT = 3
_STEPS = 300
_FEATURE_NOISE = 0.5
_RIDGE = 1e-4


def fit_estimator(
    readings: Readings[Any], aggregator: Aggregator, seed: int
) -> AccuracyEstimator | None:
    """None unless the readings have each example's class."""
    if (classes := readings.classes) is None:
        return None
    columns, reads_input = aggregator.columns, readings.form.kind.summaries_show_class
    parts = {"fit": readings.fit} | {
        n: x for n, x in readings.corrupted.items() if n in readings.rows
    }
    described = (aggregator.describe(one[:, columns]) for one in parts.values())
    features = torch.cat([class_features(one, reads_input) for one in described])
    softmax = torch.cat(
        [one[:, runs_of(readings.sensors.sources)[CLASSES]] for one in parts.values()]
    )
    rows = torch.cat([readings.rows[name] for name in parts])
    weights = torch.where(torch.arange(len(rows)) < len(readings.fit), _CLEAN_WEIGHT, 1)
    opinions = _opinions(features, softmax, classes[rows], rows, weights, seed)

    truth, count = classes[readings.rows["calibration"]], softmax.shape[1]
    prior = (classes.bincount(minlength=count) + 0.5).double()
    none = torch.zeros(0)
    draft = AccuracyEstimator(opinions, reads_input, prior / prior.sum(), none, none, 0, 0, 1)
    chunks = (part[:, columns] for part in readings.calibration.split(2048))
    examined = torch.cat([draft.examine(part, aggregator.describe(part)) for part in chunks])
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
    """The slopes of a weighted logistic regression. Two rows of zeros give it both outcomes."""
    from sklearn.linear_model import LogisticRegression  # Slow to import, and needed only here.

    model = LogisticRegression(
        C=1 / _RIDGE, fit_intercept=False, solver="newton-cholesky", tol=1e-10
    )
    rows, shares = functional.pad(inputs, (0, 0, 0, 2)).double(), weights.double() / weights.sum()
    model.fit(rows.numpy(), [*outcomes.tolist(), False, True], [*shares.tolist(), 1e-9, 1e-9])
    return torch.from_numpy(model.coef_[0]).float()
