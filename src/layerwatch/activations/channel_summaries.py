"""The default method's sensors: each channel's level and spread, and the model's verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from layerwatch.activations.batch import MASK
from layerwatch.activations.form import InputForm
from layerwatch.activations.input_summaries import summarize_input
from layerwatch.activations.layers import block_taps, last_calls, named_taps, text_taps
from layerwatch.activations.network import Network
from layerwatch.activations.survey import Survey
from layerwatch.activations.taps import Tap, read_taps
from layerwatch.files.archive import storable

INPUT = "(input)"
CLASSES = "(classes)"

_MOST_CHANNELS = 512
_MOST_CLASSES = 1024


@storable
@dataclass(frozen=True)
class ChannelSummaries:
    """Runs of sensors: the input's summaries, each tap's, then a classifier's softmax."""

    taps: list[Tap]
    logits: Tap | None
    input_width: int

    @classmethod
    def plan(
        cls, network: Network, form: InputForm, found: Survey, layers: Sequence[str] | None
    ) -> "ChannelSummaries":
        if layers is None:
            taps = (text_taps if form.kind == "tokens" else block_taps)(network, found)
        else:
            taps = last_calls(named_taps(network, found, layers), found)
        outputs = [tap for tap in found.taps if tap.layer == network.output_name]
        logits = [t for t in outputs if len(t.shape) == 1 and 1 < t.channels <= _MOST_CLASSES]
        width = summarize_input(form, torch.zeros(1, *form.shape), None).shape[1]
        return cls(taps, logits[0] if logits else None, width)

    @property
    def sources(self) -> list[tuple[str, int]]:
        runs = [(INPUT, self.input_width)] if self.input_width else []
        for tap in self.taps:
            channels = math.ceil(tap.channels / _channel_step(tap))
            runs.append((tap.layer, channels * (2 if _has_positions(tap) else 1)))
        return runs + ([(CLASSES, self.logits.channels)] if self.logits else [])

    def measure(
        self, network: Network, form: InputForm, inputs: dict[str, torch.Tensor]
    ) -> torch.Tensor:
        def reduce(index: int, output: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
            if index == len(self.taps):
                return output.float().softmax(1)
            return _summarize(self.taps[index], output, mask)

        runs = []
        if self.input_width:
            runs.append(summarize_input(form, inputs[form.main].float(), inputs.get(MASK)))
        taps = self.taps + ([self.logits] if self.logits else [])
        return torch.cat(runs + read_taps(network, inputs, form.time_first, taps, reduce), 1)


def _channel_step(tap: Tap) -> int:
    return math.ceil(tap.channels / _MOST_CHANNELS)


def _has_positions(tap: Tap) -> bool:
    return math.prod(tap.shape) > tap.channels


def _summarize(tap: Tap, output: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    by_channel = output.movedim(tap.channel_axis, -1)[..., :: _channel_step(tap)].float()
    values = by_channel.reshape(len(output), -1, by_channel.shape[-1])
    count: torch.Tensor | int = values.shape[1]
    if mask is not None and mask.shape == values.shape[:2]:
        values = values.masked_fill(mask[..., None] == 0, 0)
        count = (mask != 0).sum(1, keepdim=True).clamp_min(1)
    mean = values.sum(1) / count
    if not _has_positions(tap):
        return mean
    # The floor hides the rounding error of a channel that is the same everywhere.
    variance = (values.square().sum(1) / count - 0.9999 * mean.square()).clamp_min(0)
    # A fourth root evens out the spread as a logarithm would, and allows a silent channel.
    return torch.cat([mean, variance.sqrt().sqrt()], 1)
