"""From a window's readings to its result."""

import math
from dataclasses import replace
from typing import Any

import torch

from layerwatch.activations.channel_summaries import INPUT
from layerwatch.detectors.cautions import other_size
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.groups import as_units, require_one_each
from layerwatch.detectors.previews import preview
from layerwatch.detectors.result import Result
from layerwatch.detectors.window import WindowReading
from layerwatch.errors import InputError
from layerwatch.statistics.permutation import count_subsets


def give_verdict(
    fitted: FittedDetector,
    window: WindowReading,
    groups: torch.Tensor | None,
    tolerance: float,
    tokenizer: Any,
) -> Result:
    alpha, aggregator, units = fitted.settings.alpha, fitted.aggregator, window.evidence
    require_one_each("groups", groups, len(window.scores))
    if groups is not None or aggregator.groups is not None:
        calibration, units = as_units(
            (aggregator.calibration, aggregator.groups),
            (units, None if groups is None else groups[window.rows]),
        )
        aggregator = replace(aggregator, calibration=calibration, groups=None)  # type: ignore[type-var]
    _require_reachable(alpha, aggregator.calibration, units)
    p_value = aggregator.p_value(units, max(2000, math.ceil(10 / alpha)) - 1, fitted.settings.seed)
    explanation, shifted = aggregator.explain(units), p_value <= alpha
    estimator = fitted.accuracy
    return Result(
        method=fitted.settings.method.name,
        alpha=alpha,
        p_value=p_value,
        effect=window.effect,
        layers={name: value for name, value in explanation.sources.items() if name != INPUT},
        input_evidence=explanation.sources.get(INPUT),
        scores=window.scores.numpy(),
        suspects=[int(example.rows) for example in window.suspects],
        resembles=explanation.resembles if shifted else None,
        accuracy=estimator.estimate(window.right, tolerance, shifted) if estimator else None,
        cautions=_cautions(fitted, window, explanation.sources) if shifted else [],
        previews=[preview(one, fitted.form, tokenizer) for one in window.suspects],
    )


def _cautions(
    fitted: FittedDetector, window: WindowReading, evidence: dict[str, float]
) -> list[str]:
    of_marks = fitted.usual.cautions(window.marks, evidence) if fitted.usual else []
    return other_size(fitted.form, window.shape) + of_marks


def _require_reachable(alpha: float, calibration: torch.Tensor, window: torch.Tensor) -> None:
    needed = math.ceil(1 / alpha)
    ways = count_subsets(len(calibration) + len(window), len(window), needed)
    if ways < needed:
        raise InputError(
            f"alpha = {alpha:g} cannot be reached: a window of {len(window)} against "
            f"{len(calibration)} calibration examples or groups gives no p-value below 1/{ways}. "
            "Use a larger reference or window, or a larger alpha."
        )
