"""From the readings of a window, or of a stream's last stretch, to their result."""

import math
from functools import partial
from typing import Any, NamedTuple

import torch

from layerwatch.activations.network import Network
from layerwatch.activations.sensors import INPUT
from layerwatch.detectors.accuracy.estimate import TOLERANCE
from layerwatch.detectors.accuracy.judge import hear
from layerwatch.detectors.calibration import Units
from layerwatch.detectors.changes.examples import likeness_groups
from layerwatch.detectors.default.whitening import standard_scale
from layerwatch.detectors.estimates import NO_ESTIMATES, estimates
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.groups import require_one_each
from layerwatch.detectors.method import NEW_CONTENT, Explanation
from layerwatch.detectors.repeats import FEW_INPUTS, REPEATS
from layerwatch.detectors.result import Result
from layerwatch.detectors.suspects import EVIDENCE, Suspects
from layerwatch.detectors.window import Window
from layerwatch.inputs.batch import Batch

_FEWEST_FROZEN = 20


class Verdict(NamedTuple):
    """A window's test. `readings` are those that counted, and `units` what they formed."""

    shifted: bool
    p_value: float
    frozen: bool
    readings: Batch
    units: Units
    repeated: float


def weigh_window(fitted: FittedDetector, window: Window, groups: torch.Tensor | None) -> Verdict:
    alpha, aggregator, calibration = fitted.settings.alpha, fitted.aggregator, fitted.calibration
    require_one_each("groups", groups, len(window.scores))
    counted = calibration.repeats.counted(window.readings.tensors["prints"])
    kept, size = int(counted.sum()), len(counted)
    distinct = len(window.readings.tensors["prints"].unique())
    frozen = max(kept, distinct) <= min(FEW_INPUTS, size / _FEWEST_FROZEN)
    readings = (
        window.readings if kept == size else window.readings.take(counted if kept else slice(1))
    )
    own = None if groups is None else groups[readings.rows], readings.tensors.get("answers")
    clean, units, independent = calibration.units(
        readings.tensors["evidence"], *own, aggregator.follows_runs
    )
    clean.require_reachable(alpha, size if groups is None else len(units))
    independent = len(window.scores) if independent == size else independent
    draws = max(2000, math.ceil(10 / alpha)) - 1
    p_value = aggregator.p_value(clean, units, draws, fitted.settings.seed) if kept else 1.0
    p_value = 1 / (draws + 1) if frozen else p_value
    return Verdict(
        p_value <= alpha,
        p_value,
        frozen,
        readings,
        Units(clean, units, independent),
        1 - kept / size,
    )


def judge_window(
    network: Network,
    fitted: FittedDetector,
    window: Window,
    groups: torch.Tensor | None = None,
    tolerance: float = TOLERANCE,
) -> Result:
    alpha, aggregator, calibration = fitted.settings.alpha, fitted.aggregator, fitted.calibration
    shifted, p_value, frozen, readings, (clean, units, independent), repeated = weigh_window(
        fitted, window, groups
    )
    explanation = aggregator.explain(clean, units)
    window = window.as_new_content() if shifted and explanation.resembles == NEW_CONTENT else window
    cautions = window.cautions(fitted, explanation.sources) if shifted else []
    cautions += clean.limits(alpha, len(units)) if aggregator.follows_runs else []
    if repeated > 0.5:
        cautions.append(f"{repeated:.0%} of the window repeats other rows, and was not counted.")
    if (
        shifted
        and groups is None
        and calibration.groups is not None
        and calibration.run_length == 1
    ):
        cautions.append("The reference has groups or copies. If the window has too, pass groups.")
    facts = findings(fitted, shifted, explanation, window.suspects, network.tokenizer)
    facts |= differences(fitted, shifted, readings, independent, network.tokenizer)
    hearing = hear(network, fitted, readings, window.inputs) if shifted and not frozen else None
    facts |= estimates(fitted, shifted, readings, independent, tolerance, hearing)
    facts |= {"cautions": cautions} | (frozen_findings(len(window.scores)) if frozen else {})
    scores, effect = window.scores.numpy(), window.effect
    return Result(
        **facts, alpha=alpha, p_value=p_value, effect=effect, scores=scores, independent=independent
    )


def frozen_findings(examples: int) -> dict[str, Any]:
    """So few inputs say nothing of accuracy, and are no reason to retrain."""
    caution = (
        f"{examples:,} examples are nothing but repeats of a few inputs. Is the source frozen?"
    )
    return {"resembles": REPEATS, "cautions": [caution]} | NO_ESTIMATES


def findings(
    fitted: FittedDetector,
    shifted: bool,
    explanation: Explanation,
    suspects: Suspects,
    tokenizer: Any,
) -> dict[str, Any]:
    """The fields of a result that do not depend on which test gave the verdict."""
    has_model, sources = fitted.model is not None, explanation.sources
    return shown_suspects(fitted, suspects, tokenizer) | {
        "shifted": shifted,
        "method": fitted.settings.method.name,
        "model": fitted.model,
        "layers": {name: value for name, value in sources.items() if name != INPUT and has_model},
        "input_evidence": sources.get(INPUT) if has_model else max(sources.values()),
        "left_out": fitted.layout.left_out if fitted.layout else {},
        "resembles": explanation.resembles if shifted else None,
    }


def shown_suspects(fitted: FittedDetector, suspects: Suspects, tokenizer: Any) -> dict[str, Any]:
    show = partial(fitted.profile.preview, fitted.form) if fitted.profile else fitted.form.preview
    return {
        "suspects": suspects.rows,
        "suspect_scores": list(suspects.scores),
        "suspect_names": [f"row {row}" for row in suspects.rows],
        "suspect_groups": _likeness(fitted, suspects),
        "previews": [show(one, tokenizer) for one in suspects.examples],
    }


def differences(
    fitted: FittedDetector, shifted: bool, readings: Batch, independent: int, tokenizer: Any
) -> dict[str, Any]:
    """The fields that say what changed. A detector of format 1 has nothing to compare with."""
    profile = fitted.profile
    return profile.compare(readings, independent, shifted, tokenizer) if profile else {}


def _likeness(fitted: FittedDetector, suspects: Suspects) -> list[int]:
    evidence = [one.tensors[EVIDENCE] for one in suspects.examples if EVIDENCE in one.tensors]
    if not evidence or len(evidence) < len(suspects.examples):
        return [0] * len(suspects.examples)
    clean = fitted.calibration.derived("scale", partial(standard_scale, same_units=False))
    return likeness_groups(torch.cat(evidence), clean)
