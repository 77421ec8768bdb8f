"""Find out, by three small forward passes, which outputs belong to single examples."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from layerwatch.activations.network import Network
from layerwatch.activations.outputs import Meaning
from layerwatch.activations.taps import Tap, examples_first, main_tensor
from layerwatch.inputs.batch import Batch

_SAMPLED_VALUES = 2048
_QUANTISED_SLACK = 0.25
_WIDTHS_FIRST = ("out_channels", "num_features", "num_channels")
_WIDTHS_LAST = ("out_features", "embedding_dim", "embed_dim", "hidden_size")

Call = tuple[str, int]


@dataclass(frozen=True)
class Survey:
    """The taps that can be read, in running order, and how often each layer was called."""

    taps: list[Tap]
    calls: dict[str, int]
    meaning: Meaning = "logits"

    def output(self, network: Network) -> Tap | None:
        """The model's output, if it is one row of classes, labels or targets for each example."""
        outputs = [t for t in self.taps if t.layer == network.output_name and len(t.shape) == 1]
        return outputs[0] if outputs and self.meaning != "other" else None


def survey(network: Network, probe: Batch, time_first: bool) -> Survey:
    """The axis that grows from two examples to three holds the examples.

    An output is dropped if an example's part of it changes with its neighbours in the batch.
    """
    shapes: dict[Call, torch.Size] = {}
    taps: dict[Call, Tap] = {}
    samples: dict[Call, torch.Tensor] = {}
    independent: list[Tap] = []
    widths: list[tuple[int, bool]] = []
    readable = set(network.readable)

    def slack(tensor: torch.Tensor) -> float:
        # Dynamic quantisation rounds a whole batch to one grid, which its largest value sets.
        coarsest = getattr(torch, network.autocast) if network.autocast else tensor.dtype
        eps = max(torch.finfo(one).eps for one in (tensor.dtype, coarsest))
        return _QUANTISED_SLACK if network.is_quantised else max(1e-4, 8 * eps)

    def note_shape(call: Call, tensor: torch.Tensor) -> None:
        shapes[call] = tensor.shape

    def note_layout(call: Call, tensor: torch.Tensor) -> None:
        widths.extend(_declared_widths(network.layers.get(call[0], network.model)))
        axis = _example_axis(shapes.get(call), tensor.shape)
        if axis is not None and tensor.numel():
            arranged = examples_first(tensor, axis, 3)
            shape = tuple(arranged.shape[1:])
            taps[call] = Tap(*call, axis, _channel_axis(shape, widths), shape)
            samples[call] = _sample(arranged[1])

    def compare(call: Call, tensor: torch.Tensor) -> None:
        arranged = taps[call].arrange(tensor, 3) if call in taps else None
        if arranged is not None and _alike(samples[call], _sample(arranged[1]), slack(tensor)):
            independent.append(taps[call])

    def run(rows: list[int], note: Any) -> Counter[str]:
        calls: Counter[str] = Counter()

        def listen(layer: str, output: Any) -> None:
            if layer in readable and (found := main_tensor(output)):
                tensor, real = found
                # Its own padding would follow the longest of the example's neighbours.
                note((layer, calls[layer]), tensor if real is None else tensor[:, real[1]])
            calls[layer] += 1

        batch = probe.take(torch.tensor(rows) % len(probe))
        with network.undisturbed(seed=0):
            network.run(network.place(batch), time_first, readable, listen)
        return calls

    run([0, 0], note_shape)
    run([0, 0, 0], note_layout)
    calls = run([len(probe) // 2, 0, len(probe) - 1], compare)
    return Survey(
        independent, {name: calls[name] for name in (*network.layers, network.output_name)}
    )


def _example_axis(of_two: torch.Size | None, of_three: torch.Size) -> int | None:
    if of_two is None or len(of_two) != len(of_three):
        return None
    grown = [axis for axis, size in enumerate(of_two) if size != of_three[axis]]
    return grown[0] if len(grown) == 1 and 3 * of_two[grown[0]] == 2 * of_three[grown[0]] else None


def _declared_widths(module: nn.Module) -> list[tuple[int, bool]]:
    """Numbers of channels that a module states, and whether it keeps channels last."""
    stated = [(getattr(module, name, None), False) for name in _WIDTHS_FIRST]
    stated += [(getattr(module, name, None), True) for name in _WIDTHS_LAST]
    if isinstance(module, nn.RNNBase):
        stated.append(((module.proj_size or module.hidden_size) * (1 + module.bidirectional), True))
    if isinstance(module, nn.LayerNorm | nn.RMSNorm):
        stated.append((module.normalized_shape[-1], True))
    return [(width, last) for width, last in stated if isinstance(width, int)]


def _channel_axis(shape: tuple[int, ...], widths: list[tuple[int, bool]]) -> int:
    """The axis as wide as the latest layer that stated a width; else by convention."""
    axes = list(range(1, len(shape) + 1))
    for width, last in reversed(widths[-8:]):
        for axis in axes[::-1] if last else axes:
            if shape[axis - 1] == width:
                return axis
    return len(shape) if len(shape) <= 2 else 1


def _sample(output: torch.Tensor) -> torch.Tensor:
    flat = output.flatten()
    # An odd stride does not lock on to one channel.
    return flat[:: len(flat) // _SAMPLED_VALUES | 1].to(torch.float32, copy=True)


def _alike(first: torch.Tensor, second: torch.Tensor, slack: float) -> bool:
    if first.shape != second.shape:
        return False
    tolerance = slack * float(first.abs().nan_to_num(0, 0).max())
    return torch.allclose(first, second, rtol=0, atol=tolerance, equal_nan=True)
