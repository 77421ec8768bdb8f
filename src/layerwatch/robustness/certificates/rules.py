"""How each kind of layer or operation maps an interval. Anything else has no rule."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional

from layerwatch.models.resnet import SmallMapConv
from layerwatch.models.small_cnn import Ramp


class Interval(NamedTuple):
    lower: torch.Tensor
    upper: torch.Tensor


class Rounding(NamedTuple):
    """The relative error of each product in a layer, beyond that of single precision."""

    linear: float
    convolution: float

    @classmethod
    def on(cls, device: torch.device) -> Rounding:
        """By torch's present settings, under which CUDA convolves in TF32 unless told not to."""
        if device.type != "cuda":
            return EXACT
        backends: Any = torch.backends
        settings = backends.cuda.matmul.fp32_precision, backends.cudnn.conv.fp32_precision
        linear, convolution = (_TF32_ERROR * (one == "tf32") for one in settings)
        return cls(linear, max(linear, convolution))  # A convolution may run as a matrix product.


EXACT = Rounding(0, 0)

_TF32_ERROR = (1 + 2**-10) ** 2 - 1  # Both factors are cut to ten bits of mantissa.

# Each output rises with each input, or only moves values about. Subclasses are not trusted.
_MONOTONE: set[Any] = {
    *(nn.ReLU, nn.ReLU6, nn.Sigmoid, nn.Tanh, nn.Hardtanh, nn.Softplus, Ramp),
    *(nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d),
    *(nn.Identity, nn.Flatten, nn.Unflatten, nn.ZeroPad2d),
    *(torch.relu, torch.sigmoid, torch.tanh, torch.flatten, torch.mean, torch.cat, torch.add),
    *(functional.relu, functional.max_pool2d, functional.avg_pool2d, functional.pad),
    *(functional.adaptive_avg_pool2d, operator.add, operator.getitem),
    *("relu", "sigmoid", "tanh", "flatten", "view", "reshape", "contiguous", "permute", "mean"),
}
_IDLE_IN_EVALUATION = {nn.Dropout, nn.Dropout2d}
_CONVOLUTIONS = {nn.Conv2d, SmallMapConv}
_NORMS = {nn.BatchNorm1d, nn.BatchNorm2d}

OWN_LAYERS = Ramp, SmallMapConv


def apply_rule(
    kind: Any,
    run: Callable[..., Any],
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    rounding: Rounding,
) -> Any:
    """`kind` is a layer's type, a function or a method's name. Returns None if it has no rule."""

    def at(*sides: int) -> Any:
        picks = iter(sides)
        return run(
            *_pick(arguments, lambda: next(picks, sides[-1])), **_pick(keywords, lambda: sides[-1])
        )

    layer: Any = run
    intervals = [isinstance(one, Interval) for one in arguments]
    if kind in ("size", "dim") or (kind is getattr and arguments[1] == "shape"):
        return at(0)
    if (kind in _MONOTONE and "alpha" not in keywords) or (
        kind is nn.LeakyReLU and layer.negative_slope >= 0
    ):
        return Interval(at(0), at(1))
    if kind in _IDLE_IN_EVALUATION and not layer.training:
        return arguments[0]
    if kind is operator.sub and all(intervals):
        return Interval(at(0, 1), at(1, 0))
    by_constant = kind in (operator.sub, operator.mul) and not all(intervals)
    by_constant |= kind is operator.truediv and not intervals[1]
    if by_constant or (kind in _NORMS and not layer.training and layer.track_running_stats):
        first, second = at(0), at(1)
        return Interval(first.minimum(second), first.maximum(second))
    if kind is nn.Linear or kind in _CONVOLUTIONS:
        lower, upper = arguments[0]
        centre, radius, sizes = layer((lower + upper) / 2), (upper - lower) / 2, layer.weight.abs()
        if error := rounding.linear if kind is nn.Linear else rounding.convolution:
            radius = radius + error * upper.maximum(-lower)
        radius = radius @ sizes.T if kind is nn.Linear else layer._conv_forward(radius, sizes, None)
        return Interval(centre - radius, centre + radius)
    return None


def _pick(value: Any, side: Callable[[], int]) -> Any:
    if isinstance(value, Interval):
        return value[side()]
    if isinstance(value, dict):
        return {key: _pick(item, side) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_pick(item, side) for item in value)
    return value


def holds_interval(value: Any) -> bool:
    if isinstance(value, dict):
        return holds_interval(list(value.values()))
    return isinstance(value, Interval) or (
        isinstance(value, list | tuple) and any(map(holds_interval, value))
    )
