"""Where a layer's output keeps its examples and its channels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from layerwatch.activations.network import Network
from layerwatch.errors import InputError
from layerwatch.inputs.batch import mask_of
from layerwatch.inputs.form import InputForm
from layerwatch.inputs.padding import at_positions

LAST_CALL = -1


@dataclass(frozen=True)
class Tap:
    """One call of one layer.

    `example_axis` counts in the layer's own output. `channel_axis` and `shape` describe the
    output once examples are first, as it was on the first example of the reference.
    """

    layer: str
    call: int
    example_axis: int
    channel_axis: int
    shape: tuple[int, ...]

    @property
    def channels(self) -> int:
        return self.shape[self.channel_axis - 1]

    def arrange(self, output: torch.Tensor, count: int) -> torch.Tensor | None:
        """The output with examples first, or None if it lacks this tap's channels."""
        if self.example_axis == 0 and output.shape == (count, *self.shape):
            return output
        if count == 1 and output.shape == self.shape:  # The model squeezed a lone example.
            return output[None]
        output = torch.atleast_1d(output)
        if output.ndim <= self.example_axis or output.shape[self.example_axis] % count:
            return None
        tensor = examples_first(output, self.example_axis, count)
        if tensor.ndim == len(self.shape):  # Only one window or step was folded in.
            tensor = tensor[:, None]
        same_rank = tensor.ndim == len(self.shape) + 1
        return tensor if same_rank and tensor.shape[self.channel_axis] == self.channels else None


def main_tensor(output: Any) -> tuple[torch.Tensor, torch.Tensor | None] | None:
    """The first floating-point tensor in an output, and its own padding mask if it has one."""
    if isinstance(output, PackedSequence):
        real = output.data.new_ones(len(output.data), dtype=torch.bool)
        return _unpacked(output.data, output), _unpacked(real, output)
    if isinstance(output, torch.Tensor):
        if output.is_nested:
            padded = output.to_padded_tensor(0.0)
            lengths = torch.tensor([len(example) for example in output.unbind()])
            real = torch.arange(padded.shape[1]) < lengths[:, None]
            return padded, real.to(padded.device, non_blocking=True)
        output = output.dequantize() if output.is_quantized else output
        return (output, None) if output.is_floating_point() else None
    if isinstance(output, Mapping):
        parts = [output.get("logits"), *output.values()]
    elif isinstance(output, list | tuple):
        parts = list(output)
    else:
        parts = list(getattr(output, "__dict__", {}).values())
        parts = [part for part in parts if isinstance(part, torch.Tensor)]
    return next(filter(None, map(main_tensor, parts)), None)


def _unpacked(steps: torch.Tensor, like: PackedSequence) -> torch.Tensor:
    """Given the order of the examples, torch would wait for the device to learn their lengths."""
    padded = pad_packed_sequence(PackedSequence(steps, like.batch_sizes), batch_first=True)[0]
    order = like.unsorted_indices
    return padded if order is None else padded.index_select(0, order)


def examples_first(tensor: torch.Tensor, axis: int, count: int) -> torch.Tensor:
    """Move examples to axis 0, parting them from windows or steps folded into the same axis."""
    moved = tensor.movedim(axis, 0)
    if len(moved) != count:
        return torch.unflatten(moved, 0, (count, -1))
    return moved if moved.ndim > 1 else moved[:, None]


class TapReader[T]:
    """Reduces each tap's output in one pass, before a later layer can overwrite it.

    `reduce` gets the tap's index, its output with examples first, and the padding mask.
    """

    def __init__(
        self,
        form: InputForm,
        taps: Sequence[Tap],
        inputs: dict[str, torch.Tensor],
        reduce: Callable[[int, torch.Tensor, torch.Tensor | None], T],
    ) -> None:
        self._taps, self._inputs, self._reduce = taps, inputs, reduce
        self._count = len(next(iter(inputs.values())))
        self._padding, self._real = form.padding, mask_of(inputs)
        self._readings: dict[int, T] = {}
        self._calls: dict[str, int] = {}

    def listen(self, layer: str, output: Any) -> None:
        call = self._calls[layer] = self._calls.get(layer, -1) + 1
        if self._padding and layer == self._padding.source:
            self._real = _real_pixels(output[0])
        for index, tap in enumerate(self._taps):
            if (
                tap.layer == layer
                and tap.call in (LAST_CALL, call)
                and (found := main_tensor(output))
            ):
                tensor, mask = tap.arrange(found[0], self._count), found[1]
                if tensor is not None:
                    mask = self._mask(tap, tensor) if mask is None else mask
                    mask = None if mask is None else mask.to(tensor.device)
                    self._readings[index] = self._reduce(index, tensor, mask)

    def _mask(self, tap: Tap, output: torch.Tensor) -> torch.Tensor | None:
        if self._real is None or not self._padding or tap.layer not in self._padding.following:
            return self._real if self._real is not None and self._real.ndim == 2 else None
        return at_positions(self._real, output.movedim(tap.channel_axis, 1).shape[2:])

    def readings(self) -> list[T]:
        for index, tap in enumerate(self._taps):
            if index not in self._readings:
                shapes = [tuple(tensor.shape[1:]) for tensor in self._inputs.values()]
                raise InputError(
                    f"On inputs of shape {shapes}, layer {tap.layer!r} did not give the "
                    f"{tap.channels} channels that it gave on the reference. Prepare the inputs "
                    "in the same way, or leave this layer out with layers=."
                )
        return [self._readings[index] for index in range(len(self._taps))]


def _real_pixels(images: Any) -> torch.Tensor:
    """Of the resized images that a torchvision detector has padded to one size."""
    real = torch.zeros_like(images.tensors[:, 0], dtype=torch.bool)
    for one, (height, width) in zip(real, images.image_sizes, strict=True):
        one[:height, :width] = True
    return real


def heard_layers(form: InputForm, taps: Sequence[Tap]) -> set[str]:
    """The layers whose outputs a `TapReader` needs."""
    source = form.padding and form.padding.source
    return {tap.layer for tap in taps} | ({source} if source else set())


def read_taps[T](
    network: Network,
    form: InputForm,
    inputs: dict[str, torch.Tensor],
    taps: Sequence[Tap],
    reduce: Callable[[int, torch.Tensor, torch.Tensor | None], T],
) -> list[T]:
    """Run the network, and return what `reduce` makes of each tap."""
    reader = TapReader(form, taps, inputs, reduce)
    network.run(inputs, form.time_first, heard_layers(form, taps), reader.listen)
    return reader.readings()
