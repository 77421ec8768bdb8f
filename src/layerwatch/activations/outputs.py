"""What a model's output means. Every tool that needs classes or confidence asks here."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from layerwatch.activations.network import Network
from layerwatch.activations.taps import main_tensor
from layerwatch.errors import InputError, unknown

Meaning = Literal[
    "logits",
    "probabilities",
    "log_probabilities",
    "binary_logit",
    "binary_probability",
    "multi_label",
    "regression",
    "other",
]

ONE_CLASS_EACH = "classes", None  # What a caller implies who asks for classes.

_NOT_CLASSES = {
    "multi_label": "gives several labels at once, and not one class",
    "regression": "is a regression, and has no classes",
    "other": "does not return one row of class scores for each example",
}
_DECLARED: dict[object, Meaning] = {
    "multi_label_classification": "multi_label",
    "regression": "regression",
}


def require_meaning(name: str | None) -> Meaning | None:
    """The user's own word for the output, once it is known to be one of ours."""
    known: tuple[Meaning, ...] = get_args(Meaning)
    if name is not None and name not in known:
        raise unknown("output", name, known)
    return next((one for one in known if one == name), None)


def infer_meaning(
    network: Network,
    inputs: dict[str, torch.Tensor],
    time_first: bool,
    implied: tuple[str, int | None] | None,
) -> Meaning:
    """Tell from one batch what the model returns.

    `implied` is what the caller's labels or wishes suggest, with its number of outputs if it has
    one. Nothing else tells logits from a regression, or from those of several labels at once.
    """
    declared = getattr(getattr(network.model, "config", None), "problem_type", None)
    if declared in _DECLARED:
        return _DECLARED[declared]
    if network.family.body:
        return "other"
    count = len(next(iter(inputs.values())))
    with _LastSigmoid() as sigmoid:
        found = main_tensor(network.run(inputs, time_first))
    if found is None or found[0].squeeze().ndim > 2 or found[0].shape[:1] != (count,):
        return "other"
    output = found[0].reshape(count, -1)
    if output.shape[1] not in (1, *found[0].shape[1:]):
        return "other"
    rows, slack = output.cpu().double(), max(1e-4, 4 * torch.finfo(output.dtype).eps)
    in_unit_range = bool(((rows >= 0) & (rows <= 1)).all())
    wish = implied[0] if implied and implied[1] in (None, rows.shape[1]) else None
    if rows.shape[1] == 1 and wish != "regression":
        return _of_one_output(sigmoid.made(output), in_unit_range, implied is not None)
    if wish == "regression":
        return "regression"
    if sigmoid.made(output):
        return "multi_label"
    if in_unit_range and ((rows.sum(1) - 1).abs() < slack).all():
        return "probabilities"
    if (rows.logsumexp(1).abs() < slack).all():
        return "log_probabilities"
    return "multi_label" if wish == "multi_label" else "logits"


def _of_one_output(from_sigmoid: bool, in_unit_range: bool, classifies: bool) -> Meaning:
    if from_sigmoid:
        return "binary_probability"
    if classifies and in_unit_range:
        raise InputError(
            "The model has one output, which lies between 0 and 1 on the first examples, so it "
            'may be a logit or a probability. Say which with output="binary_logit" or '
            'output="binary_probability", in Detector or robustness.Classifier.'
        )
    return "binary_logit" if classifies else "regression"


class _LastSigmoid(TorchFunctionMode):
    """Small logits lie between 0 and 1 too, so values alone cannot show a sigmoid."""

    last: torch.Tensor | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") in ("sigmoid", "sigmoid_", "special_expit"):
            self.last = result
        return result

    def made(self, output: torch.Tensor) -> bool:
        return self.last is not None and torch.equal(
            self.last.flatten().to(output), output.flatten()
        )


def has_classes(meaning: Meaning) -> bool:
    """Whether each example gets exactly one class."""
    return meaning not in _NOT_CLASSES


def require_classes(meaning: Meaning, purpose: str) -> None:
    """Refuse a model that does not choose one class, and say what it does."""
    if not has_classes(meaning):
        raise InputError(f"{purpose} needs a classifier, but the model {_NOT_CLASSES[meaning]}.")


def class_count(meaning: Meaning, width: int) -> int:
    """The classes of a classifier with `width` outputs."""
    return 2 if meaning.startswith("binary") else width


def class_logits(meaning: Meaning, output: torch.Tensor) -> torch.Tensor:
    """A classifier's output as logits of shape (examples, classes)."""
    rows = output.reshape(output.size(0), -1)
    if meaning == "binary_logit":
        return functional.pad(rows, (1, 0))
    if meaning == "binary_probability":
        rows = torch.cat([1 - rows, rows], 1)
    if meaning in ("probabilities", "binary_probability"):
        return rows.clamp_min(torch.finfo(rows.dtype).tiny).log()
    return rows
