"""Turn the labels that `fit` was given into what the model's output can be held against."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn

from layerwatch.activations.channel_summaries import MOST_CLASSES, ChannelSummaries
from layerwatch.activations.classes import label_marks, numberings, target_values
from layerwatch.detectors.accuracy import label_check

# Given some rows of the reference and their sensors' values, gives the truth for all rows.
Checked = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def read_truth(
    labels: Any, names: Sequence[str] | None, sensors: ChannelSummaries, model: nn.Module
) -> Checked:
    """Labels of the wrong form are refused at once, and those that do not fit once they can be."""
    assert sensors.logits is not None
    if sensors.classes:
        return partial(_classes, numberings(labels, sensors.classes, model, names), sensors)
    if sensors.meaning == "multi_label":
        truth = label_marks(labels, sensors.logits.channels, model, names)
    else:
        truth = target_values(labels, sensors.logits.channels)

    def checked(rows: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        regression = sensors.meaning == "regression"
        label_check.require_fitting_targets(truth[rows], sensors.outputs(values), regression)
        return truth

    return checked


def _classes(
    ways: Sequence[torch.Tensor],
    sensors: ChannelSummaries,
    rows: torch.Tensor,
    values: torch.Tensor,
) -> torch.Tensor:
    answers = sensors.answers(values)
    classes = max(ways, key=lambda one: int((one[rows] == answers.classes[:, 0]).sum()))
    if sensors.classes > MOST_CLASSES:
        label_check.require_agreement(classes[rows], answers)
    else:
        label_check.require_fitting_labels(classes[rows], sensors.outputs(values))
    return classes
