"""Match what a loader yields, and what a server passes, to the arguments of a model."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from layerwatch.inputs.batch import ASIDES, EMPTY, PACKED, PLAIN, REAL, Tensors, place_key

LABEL_KEYS = frozenset({"label", "labels"})

_TARGETS = LABEL_KEYS | {"y", "target", "targets"}
_NAMED = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
_OPEN_ENDED = inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL


@dataclass(frozen=True)
class Arguments:
    """The `names` of the leading arguments that could be inputs; so many are `required`."""

    names: tuple[str, ...] = ()
    required: int = 1

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Arguments:
        names, required = [], 0
        for name, one in parameters_of(function).items():
            optional = one.default is None and name not in _TARGETS
            if one.kind not in _NAMED or not (one.default is one.empty or optional):
                break
            names.append(name)
            required += one.default is one.empty
        return cls(tuple(names), max(1, required))

    def name(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """Several inputs by the arguments' names, or by place if one argument takes them all."""
        names = self.names if len(inputs) <= len(self.names) else map(place_key, range(len(inputs)))
        return dict(zip(names, inputs, strict=False))

    def without_label(self, element: Sequence[Any]) -> Any:
        """The inputs among (input, ..., label): the required ones, and any before the last."""
        count = max(self.required, min(len(self.names), len(element) - 1))
        if count == 1 or len(element) < count or not all(map(_is_numeric, element[:count])):
            return element[0]
        return self.name(element[:count])


def _is_numeric(value: Any) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray | np.number | int | float)


def parameters_of(function: Any) -> Mapping[str, inspect.Parameter]:
    if isinstance(function, torch.jit.ScriptModule):
        method: Any = function.forward
        names = [one.name for one in method.schema.arguments[1:]]
        return {name: inspect.Parameter(name, _NAMED[1]) for name in names}
    # An annotation may name a type that is imported for type checkers alone.
    forward = getattr(function, "forward", function)
    return inspect.signature(forward, annotation_format=Format.FORWARDREF).parameters


def takes_model(forward: Callable[..., Any], inputs: Mapping[str, Any]) -> bool:
    """Whether the user's own function is `forward(model, batch)`."""
    parameters = parameters_of(forward)
    required = [one for one in parameters.values() if one.default is one.empty]
    plain = len(required) == 2 and required[1].kind not in _OPEN_ENDED
    return plain and parameters.keys().isdisjoint(inputs)


def call_with(function: Any, inputs: Tensors, first: Any = ()) -> Any:
    """Named inputs go in as the keywords that the function names, or whole if it names none."""
    given: dict[str, Any] = {key: tensor for key, tensor in inputs.items() if key not in ASIDES}
    if EMPTY in inputs:
        key = next(key for key in given if given[key].shape == inputs[EMPTY].shape)
        given[key] = given[key].masked_fill(inputs[EMPTY], torch.nan)
    if PACKED in given:
        return function(
            *first, pack_padded_sequence(given[PLAIN], given[PACKED].cpu(), True, False)
        )
    if PLAIN in given:
        return function(*first, given[PLAIN])
    parameters = parameters_of(function)
    kinds = [one.kind for one in parameters.values()]
    if place_key(0) in given:
        placed = tuple(given[place_key(at)] for at in range(len(given)))
        return function(*placed) if kinds[0] in _OPEN_ENDED else function(*first, placed)
    named = {key: tensor for key, tensor in given.items() if key in parameters}
    if named or kinds[0] in _OPEN_ENDED:
        return function(**(given if inspect.Parameter.VAR_KEYWORD in kinds else named))
    return function(*first, given)


def unpacked(sequences: PackedSequence) -> Tensors:
    padded, lengths = pad_packed_sequence(sequences, batch_first=True)
    return {PLAIN: padded, PACKED: lengths}


def stacked(images: Sequence[torch.Tensor]) -> Tensors:
    """A list of images as one padded tensor, with its mask."""
    sides = [max(image.shape[axis] for image in images) for axis in (-2, -1)]
    padded = images[0].new_zeros(len(images), *images[0].shape[:-2], *sides)
    real = padded.new_zeros(len(images), *sides, dtype=torch.bool)
    for at, image in enumerate(images):
        rows, columns = map(slice, image.shape[-2:])
        padded[at, ..., rows, columns], real[at, rows, columns] = image.detach(), True
    return {PLAIN: padded, REAL: real}
