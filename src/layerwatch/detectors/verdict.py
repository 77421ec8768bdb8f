"""From the readings of a window, or of a stream's last stretch, to their result."""

import math
from typing import Any

import torch

from layerwatch.activations.sensors import INPUT
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.groups import require_one_each
from layerwatch.detectors.method import Explanation
from layerwatch.detectors.result import Result
from layerwatch.detectors.suspects import Suspects
from layerwatch.detectors.window import Window
from layerwatch.inputs.batch import Batch


def judge_window(
    fitted: FittedDetector,
    window: Window,
    groups: torch.Tensor | None,
    tolerance: float,
    tokenizer: Any,
) -> Result:
    alpha, aggregator, readings = fitted.settings.alpha, fitted.aggregator, window.readings
    require_one_each("groups", groups, len(window.scores))
    own_groups = None if groups is None else groups[readings.rows]
    clean, units = fitted.calibration.units(readings.tensors["evidence"], own_groups)
    clean.require_reachable(alpha, len(units))
    draws = max(2000, math.ceil(10 / alpha)) - 1
    p_value = aggregator.p_value(clean, units, draws, fitted.settings.seed)
    explanation, shifted = aggregator.explain(clean, units), p_value <= alpha
    return Result(
        **findings(fitted, shifted, readings, explanation, window.suspects, tolerance, tokenizer),
        alpha=alpha,
        p_value=p_value,
        effect=window.effect,
        scores=window.scores.numpy(),
        cautions=window.cautions(fitted, explanation.sources) if shifted else [],
    )


def findings(
    fitted: FittedDetector,
    shifted: bool,
    readings: Batch,
    explanation: Explanation,
    suspects: Suspects,
    tolerance: float,
    tokenizer: Any,
) -> dict[str, Any]:
    """The fields of a result that do not depend on which test gave the verdict."""
    return {
        "shifted": shifted,
        "method": fitted.settings.method.name,
        "layers": {name: value for name, value in explanation.sources.items() if name != INPUT},
        "input_evidence": explanation.sources.get(INPUT),
        "suspects": suspects.rows,
        "suspect_scores": list(suspects.scores),
        "suspect_names": [f"row {row}" for row in suspects.rows],
        "previews": [fitted.form.preview(one, tokenizer) for one in suspects.examples],
        "resembles": explanation.resembles if shifted else None,
        "accuracy": fitted.estimate_accuracy(readings, tolerance, shifted),
    }
