"""Fit the estimator that suits the model's task, and hold it against the calibration set."""

from dataclasses import replace
from typing import Any

import torch

from layerwatch.activations.channel_summaries import MOST_CLASSES, ChannelSummaries
from layerwatch.detectors.accuracy import probes
from layerwatch.detectors.accuracy.classes import ClassEstimator
from layerwatch.detectors.accuracy.estimator import Estimator
from layerwatch.detectors.accuracy.f1 import class_f1
from layerwatch.detectors.accuracy.many_classes import ManyClassEstimator, answer_cues
from layerwatch.detectors.accuracy.many_labels import ManyLabelEstimator, label_cues, label_f1
from layerwatch.detectors.accuracy.regression import ErrorEstimator
from layerwatch.detectors.method import Aggregator, Readings

_CLEAN_WEIGHT = 3
_MOST_DECISIONS = 200_000
_ERROR_RANGES = (0.2, 0.4, 0.6, 0.75, 0.85, 0.92, 0.97)
_UNCALIBRATED: dict[str, Any] = {"reference": 0.0, "reference_f1": None, "size": 0, "scale": 1.0}


def fit_estimator(readings: Readings[Any], aggregator: Aggregator, seed: int) -> Estimator | None:
    """None unless the readings have each example's labels."""
    sensors, reads_input = aggregator.sensors, readings.form.kind.summaries_show_class
    if readings.truth is None or not isinstance(sensors, ChannelSummaries):
        return None
    lessons = _lessons(readings, aggregator, readings.truth)
    draft: Estimator
    if sensors.classes > MOST_CLASSES:
        answers = sensors.answers(lessons.values)
        correct = answers.classes[:, 0] == lessons.truth
        blend = probes.logistic(answer_cues(answers, lessons.damage), correct, lessons.weights)
        draft = ManyClassEstimator(classes=sensors.classes, blend=blend, **_UNCALIBRATED)
    elif sensors.classes:
        prior = (readings.truth.bincount(minlength=sensors.classes) + 0.5).double()
        opinions, none = (
            probes.second_opinions(lessons, sensors.outputs(lessons.values), seed),
            torch.zeros(0),
        )
        draft = ClassEstimator(
            opinions=opinions,
            reads_input=reads_input,
            prior=prior / prior.sum(),
            usual=none,
            spread=none,
            **_UNCALIBRATED,
        )
    elif sensors.meaning == "multi_label":
        draft = _of_labels(lessons, sensors.outputs(lessons.values), readings.truth.mean(0))
    else:
        draft = _of_errors(lessons, sensors.outputs(lessons.values), reads_input, seed)
    values = readings.calibration[:, aggregator.columns]
    signs = torch.cat(
        [draft.examine(sensors, x, aggregator.describe(x)) for x in values.split(2048)]
    )
    if isinstance(draft, ClassEstimator):
        draft = _with_usual_signs(draft, signs)
    values = torch.cat([readings.fit[:, aggregator.columns], values])
    truth = readings.truth[torch.cat([readings.rows["fit"], readings.rows["calibration"]])]
    return _calibrated(draft, sensors, values, signs, truth)


def _lessons(
    readings: Readings[Any], aggregator: Aggregator, truth: torch.Tensor
) -> probes.Lessons:
    copies = {name: one for name, one in readings.corrupted.items() if name in readings.rows}
    parts, reads_input = {"fit": readings.fit} | copies, readings.form.kind.summaries_show_class
    values = torch.cat(list(parts.values()))[:, aggregator.columns]
    described = [aggregator.describe(part) for part in values.split(2048)]
    rows = torch.cat([readings.rows[name] for name in parts])
    return probes.Lessons(
        values,
        torch.cat([probes.class_features(one, reads_input) for one in described]),
        torch.cat([one.damage for one in described]),
        truth[rows],
        rows,
        torch.where(torch.arange(len(rows)) < len(readings.fit), _CLEAN_WEIGHT, 1),
    )


def _of_labels(lessons: probes.Lessons, outputs: torch.Tensor, rates: torch.Tensor) -> Estimator:
    gives_chances = bool(((outputs >= 0) & (outputs <= 1)).all())
    draft = ManyLabelEstimator(
        gives_chances=gives_chances, rates=rates, blend=rates, **_UNCALIBRATED
    )
    some = slice(None, None, 1 + outputs.numel() // _MOST_DECISIONS)
    cues = label_cues(draft.logits(outputs[some]), lessons.damage[some], rates).flatten(0, 1)
    weights = lessons.weights[some].repeat_interleave(len(rates))
    return replace(draft, blend=probes.logistic(cues, lessons.truth[some].flatten() > 0, weights))


def _of_errors(
    lessons: probes.Lessons, outputs: torch.Tensor, reads_input: bool, seed: int
) -> Estimator:
    errors = (outputs - lessons.truth).abs().mean(1)
    ranges = torch.bucketize(errors, errors.quantile(torch.tensor(_ERROR_RANGES)))
    count, generator = len(_ERROR_RANGES) + 1, torch.Generator().manual_seed(seed)
    means = torch.zeros(count).index_add_(0, ranges, errors) / ranges.bincount(
        minlength=count
    ).clamp_min(1)
    features, ranges = (
        one.repeat_interleave(lessons.weights, 0) for one in (lessons.features, ranges)
    )
    probe = probes.probe(features, ranges, count, generator)
    unit = float((lessons.truth - lessons.truth.mean(0)).abs().mean()) + 1e-30
    return ErrorEstimator(
        probe=probe, reads_input=reads_input, errors=means, unit=unit, **_UNCALIBRATED
    )


def _with_usual_signs(draft: ClassEstimator, signs: torch.Tensor) -> ClassEstimator:
    answers, last = signs[:, draft.classes].long(), signs[:, draft.classes + 1 :]
    # One example's worth of the overall mean serves a class that is never the answer.
    totals = last.mean(0).repeat(draft.classes, 1).index_add_(0, answers, last)
    usual = totals / (1 + answers.bincount(minlength=draft.classes))[:, None]
    return replace(draft, usual=usual, spread=(last - usual[answers]).std(0) + 0.01)


def _calibrated(
    draft: Estimator,
    sensors: ChannelSummaries,
    values: torch.Tensor,
    signs: torch.Tensor,
    truth: torch.Tensor,
) -> Estimator:
    """The whole reference is counted, and `signs` are of the part that no probe has learnt."""
    f1, outputs = None, sensors.outputs(values)
    if sensors.classes:
        answers = sensors.answers(values).classes[:, 0]
        scores = answers == truth
        f1 = class_f1(answers, truth[:, None], torch.ones(len(truth), 1), sensors.classes)
    elif isinstance(draft, ManyLabelEstimator):
        said = (draft.logits(outputs) > 0).float()
        scores, f1 = said == truth, label_f1(said, truth)
    else:
        scores = (outputs - truth).abs()
    reference = float(scores.double().mean())
    scale = (reference + 1e-30) / (float(signs[:, -1].mean()) + 1e-30)
    if (
        2 < sensors.classes <= MOST_CLASSES
    ):  # Between two classes, a threshold overstates every loss.
        draft = replace(
            draft,
            threshold=float(signs[:, -1].quantile(1 - reference)),
            most_entropy=float(sensors.answers(values).entropy.quantile(reference)),
        )
    return replace(draft, reference=reference, reference_f1=f1, size=len(truth), scale=scale)
