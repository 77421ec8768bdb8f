"""Scale and move the channels of some layers: for a while through hooks, or for good in weights."""

import copy
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

from layerwatch.activations.network import Network
from layerwatch.activations.survey import Survey
from layerwatch.activations.taps import Tap

# Damage is undone early, so a deep network loses little when its last layers are left alone.
_MOST_CHANNELS = 8192
_FEWEST_NORMS = 3

# Takes a layer's index and its channels, and gives what the network goes on with.
Change = Callable[[int, torch.Tensor], torch.Tensor]


class Correction(NamedTuple):
    """Each channel is multiplied by its `gain`, and then gets its `offset`."""

    gain: torch.Tensor
    offset: torch.Tensor

    def apply(self, tap: Tap, values: torch.Tensor) -> torch.Tensor:
        shape = (-1, *[1] * (len(tap.shape) - tap.channel_axis))
        return torch.addcmul(
            self.offset.to(values).view(shape), values, self.gain.to(values).view(shape)
        )

    @torch.no_grad()
    def fold(self, layer: Any) -> None:
        """Write it into the layer's own tensors, so that the network keeps its architecture."""
        if keeps_statistics(layer):
            gain, offset = (one.to(layer.running_mean.device) for one in self)
            layer.running_mean.copy_((layer.running_mean - offset) / gain)
            variance = (layer.running_var + layer.eps) / gain.square() - layer.eps
            layer.running_var.copy_(variance.clamp_min(0))
        else:
            gain, offset = (one.to(layer.bias.device) for one in self)
            layer.weight.copy_(layer.weight * gain.view(-1, *[1] * (layer.weight.ndim - 1)))
            layer.bias.copy_(layer.bias * gain + offset)


def keeps_statistics(layer: nn.Module) -> bool:
    """Batch normalisation is corrected at its input, and any other layer at its output."""
    return torch.is_tensor(getattr(layer, "running_var", None)) and hasattr(layer, "eps")


@contextmanager
def changing(network: Network, taps: Sequence[Tap], change: Change) -> Iterator[None]:
    """Change this thread's passes alone, since a server may be running the same model."""
    thread = threading.get_ident()

    def before(index: int, layer: nn.Module, arguments: Any) -> Any:
        ours = threading.get_ident() == thread
        return (change(index, arguments[0]), *arguments[1:]) if ours else None

    def after(index: int, layer: nn.Module, arguments: Any, output: Any) -> Any:
        return change(index, output) if threading.get_ident() == thread else None

    with ExitStack() as hooks:
        for index, layer in enumerate(network.layers[tap.layer] for tap in taps):
            if keeps_statistics(layer):
                hooks.enter_context(layer.register_forward_pre_hook(partial(before, index)))
            else:
                hooks.enter_context(
                    layer.register_forward_hook(partial(after, index), prepend=True)
                )
        yield


def correctable_taps(network: Network, found: Survey, run: Callable[[], Any]) -> list[Tap]:
    """Batch normalisation; or else other normalisations; or else layers with a bias.

    `run` makes one forward pass, which shows whether a correction can be folded into each.
    """
    uses = Counter(id(one) for _, one in network.model.named_parameters(remove_duplicate=False))
    layers = {
        tap: network.layers[tap.layer]
        for tap in found.taps
        if tap.layer in network.layers and found.calls[tap.layer] == 1
    }
    own = {tap: dict(layer.named_parameters()) for tap, layer in layers.items()}
    affine = [
        tap
        for tap, tensors in own.items()
        if tensors.keys() == {"weight", "bias"}
        and all(len(one) == tap.channels and uses[id(one)] == 1 for one in tensors.values())
    ]
    norms = [tap for tap in affine if own[tap]["weight"].ndim == 1]
    taps = [tap for tap, layer in layers.items() if keeps_statistics(layer)]
    taps = taps or (norms if len(norms) >= _FEWEST_NORMS else affine[:-1])
    totals = torch.tensor([tap.channels for tap in taps]).cumsum(0)
    taps, given = taps[: int((totals <= _MOST_CHANNELS).sum())], dict[Tap, bool]()
    thread = threading.get_ident()

    def check(tap: Tap, layer: nn.Module, arguments: Any) -> None:
        if threading.get_ident() == thread:
            plain = len(arguments) == 1 and not arguments[0].is_nested
            given[tap] = plain and _folds(tap, layer, arguments[0])

    with ExitStack() as hooks:
        for tap in taps:
            hooks.enter_context(layers[tap].register_forward_pre_hook(partial(check, tap)))
        run()
    return [tap for tap in taps if given.get(tap)]


def _folds(tap: Tap, layer: nn.Module, inputs: torch.Tensor) -> bool:
    """A subclass may do more than its tensors say, such as an activation of its own."""
    ramp, twin = torch.linspace(0.5, 1, tap.channels), copy.copy(layer)
    vars(twin).update(copy.deepcopy({key: vars(layer)[key] for key in ("_parameters", "_buffers")}))
    (correction := Correction(ramp, ramp - 1)).fold(twin)
    if keeps_statistics(layer):
        expected = layer.forward(correction.apply(tap, inputs))
    else:
        expected = correction.apply(tap, layer.forward(inputs.clone()))
    slack = max(1e-3, 16 * torch.finfo(expected.dtype).eps) * float(expected.abs().max())
    return torch.allclose(twin.forward(inputs.clone()), expected, rtol=0, atol=slack)
