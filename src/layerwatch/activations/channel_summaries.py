"""The default method's sensors: each channel's level and spread, and the model's verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from layerwatch.activations.answers import LIKELIEST, Answers
from layerwatch.activations.layers import block_taps, last_calls, named_taps, text_taps
from layerwatch.activations.network import Network
from layerwatch.activations.outputs import Meaning, class_count, class_logits, has_classes
from layerwatch.activations.sensors import ANSWERS, CLASSES, INPUT, runs_of, side_by_side
from layerwatch.activations.survey import Survey
from layerwatch.activations.taps import Tap, read_taps
from layerwatch.inputs.form import InputForm

_MOST_CHANNELS, _NARROWEST_HIDDEN = 512, 16
MOST_CLASSES = 1024

# The mean of each channel and, if it has positions, its mean square.
Moments = tuple[torch.Tensor, ...]


@dataclass(frozen=True)
class ChannelSummaries:
    """Runs of sensors: the input's summaries, each tap's, then the model's output.

    A classifier's output is read as its softmax, or as its `Answers` if it has very many classes.
    """

    taps: list[Tap]
    logits: Tap | None
    input_width: int
    meaning: Meaning = "logits"

    @classmethod
    def plan(
        cls, network: Network, form: InputForm, found: Survey, layers: Sequence[str] | None
    ) -> ChannelSummaries:
        if layers is None:
            taps = (text_taps if form.kind.has_tokens else block_taps)(network, found)
        else:
            taps = last_calls(named_taps(network, found, layers), found)
        logits = found.output(network)
        if logits and logits.channels > MOST_CLASSES and not has_classes(found.meaning):
            logits = None
        return cls(taps, logits, form.width, found.meaning)

    @property
    def classes(self) -> int:
        """How many classes the model chooses among; 0 if it is no classifier."""
        if self.logits is None or not has_classes(self.meaning):
            return 0
        return class_count(self.meaning, self.logits.channels)

    @property
    def _output(self) -> tuple[str, int]:
        if 0 < self.classes <= MOST_CLASSES:
            return CLASSES, self.classes
        return (
            ANSWERS,
            2 * LIKELIEST + 1 if self.classes else self.logits.channels if self.logits else 0,
        )

    def outputs(self, values: torch.Tensor) -> torch.Tensor:
        """The last run of the sensors' values, which has no columns if the output is not read."""
        return values[:, values.shape[1] - self._output[1] :]

    def answers(self, values: torch.Tensor) -> Answers:
        """A classifier's answers, from the sensors' values."""
        if self.classes > MOST_CLASSES:
            return Answers.unpacked(self.outputs(values))
        return Answers.of(values[:, values.shape[1] - self.classes :])

    @cached_property
    def _last_hidden(self) -> slice:
        runs, output = runs_of(self.sources), self.logits and self.logits.shape
        widths = dict(self.sources)
        wide = [tap for tap in self.taps if widths[tap.layer] >= _NARROWEST_HIDDEN] or self.taps
        is_output = len(wide) > 1 and wide[-1] is self.taps[-1] and wide[-1].shape == output
        return runs[wide[-2 if is_output else -1].layer]

    def hidden(self, values: torch.Tensor) -> torch.Tensor:
        """The run of the last layer before the output, from the sensors' values."""
        return values[:, self._last_hidden]

    def of_output(self, output: torch.Tensor) -> torch.Tensor:
        """The last run, from the model's output."""
        if not self.classes:
            return output
        softmax = class_logits(self.meaning, output).softmax(1)
        return Answers.of(softmax).packed() if self.classes > MOST_CLASSES else softmax

    @property
    def sources(self) -> list[tuple[str, int]]:
        runs = [(INPUT, self.input_width)] if self.input_width else []
        for tap in self.taps:
            channels = math.ceil(tap.channels / _channel_step(tap))
            runs.append((tap.layer, channels * (2 if _has_positions(tap) else 1)))
        return runs + ([self._output] if self.logits else [])

    @cached_property
    def all_taps(self) -> list[Tap]:
        return self.taps + ([self.logits] if self.logits else [])

    def measure(
        self, network: Network, form: InputForm, inputs: dict[str, torch.Tensor]
    ) -> torch.Tensor:
        of_input = self._of_input(form, inputs)  # The model may overwrite its input.
        moments = read_taps(network, form, inputs, self.all_taps, self.moments)
        return side_by_side(of_input + self._of_taps([moments]))

    def moments(self, index: int, output: torch.Tensor, mask: torch.Tensor | None) -> Moments:
        """The least that must be done while a tap's output exists."""
        tap = self.all_taps[index]
        if index == len(self.taps):
            return (output.to(torch.float32, copy=True),)
        by_channel = output.movedim(tap.channel_axis, -1)
        if tap.channels > _MOST_CHANNELS:
            by_channel = by_channel[..., :: _channel_step(tap)]
        return channel_moments(by_channel, mask, _has_positions(tap))

    def assemble(
        self, form: InputForm, inputs: dict[str, torch.Tensor], batches: Sequence[Sequence[Moments]]
    ) -> torch.Tensor:
        """The sensors of several batches, from their joined inputs and each one's moments."""
        return side_by_side(self._of_input(form, inputs) + self._of_taps(batches))

    def _of_input(self, form: InputForm, inputs: dict[str, torch.Tensor]) -> list[torch.Tensor]:
        if not self.input_width:
            return []
        # Summaries only ever grow at their end, so a stored detector keeps its own.
        return [form.summarize(inputs)[:, : self.input_width]]

    def _of_taps(self, batches: Sequence[Sequence[Moments]]) -> list[torch.Tensor]:
        runs = []
        for index, of_tap in enumerate(zip(*batches, strict=True)):
            mean, *squares = map(torch.cat, zip(*of_tap, strict=True))
            runs.append(self.of_output(mean) if index == len(self.taps) else mean)
            for square in squares:
                # The floor hides the rounding error of a channel that is the same everywhere.
                variance = (square - 0.9999 * mean.square()).clamp_min(0)
                # A fourth root evens out the spread as a logarithm would, and allows silence.
                runs.append(variance.sqrt().sqrt())
        return runs


def channel_moments(by_channel: torch.Tensor, mask: torch.Tensor | None, squares: bool) -> Moments:
    """Over the positions that are no padding, of a tensor with examples first and channels last."""
    values = by_channel.float().reshape(len(by_channel), -1, by_channel.shape[-1])
    count: torch.Tensor | int = values.shape[1]
    if mask is not None and mask.shape == values.shape[:2]:
        values = values.where(mask[..., None] != 0, 0)
        count = (mask != 0).sum(1, keepdim=True).clamp_min(1)
    mean = values.sum(1) / count
    return (mean, _sum_of_squares(values) / count) if squares else (mean,)


def _channel_step(tap: Tap) -> int:
    return math.ceil(tap.channels / _MOST_CHANNELS)


def _has_positions(tap: Tap) -> bool:
    return math.prod(tap.shape) > tap.channels


def _sum_of_squares(values: torch.Tensor) -> torch.Tensor:
    """Along axis 1. The norm needs no temporary, but is quick only along adjacent values."""
    if values.stride(1) == 1:
        return torch.square(torch.linalg.vector_norm(values.mT, dim=2))
    return values.square().sum(1)
