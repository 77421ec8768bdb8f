"""Read sensors from the user's own forward passes, without waiting for the device."""

import math
import random
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from layerwatch.activations.attachments import CALLS, GENERATE, listen_to, wrap
from layerwatch.activations.blindness import (
    TwinLookout,
    outside_graphs,
    recompile,
    unless_in_whole_graph,
)
from layerwatch.activations.channel_summaries import ChannelSummaries, Moments
from layerwatch.activations.cuda_streams import GraphLookout, mark_queues
from layerwatch.activations.network import OWN_PASS, Network
from layerwatch.activations.requests import Generation, goes_on, request_inputs
from layerwatch.activations.taps import TapReader, heard_layers
from layerwatch.errors import InputError
from layerwatch.inputs.batch import PLAIN
from layerwatch.inputs.form import InputForm

_FEWEST_READ = 16
_MOST_RAW_VALUES = 2**18


@dataclass(frozen=True)
class Capture:
    """Of a batch of `size`, the `rows` that were read: copies of their inputs, and moments.

    A tiny batch is `raw`: it has each tap's output and mask, to be reduced with many others.
    On a GPU, the tensors are whole once the `events` have passed.
    """

    size: int
    rows: range
    inputs: dict[str, torch.Tensor]
    raw: bool
    taps: Sequence[tuple[torch.Tensor, ...]]
    events: Sequence[torch.cuda.Event]


def moments_of(sensors: ChannelSummaries, captures: Sequence[Capture]) -> list[Sequence[Moments]]:
    """Of captures with inputs of one shape, which are all raw or all not."""
    if not captures[0].raw:
        return [capture.taps for capture in captures]
    by_tap = zip(*(capture.taps for capture in captures), strict=True)
    joined = ([*map(torch.cat, zip(*parts, strict=True)), None] for parts in by_tap)
    return [[sensors.moments(index, *parts[:2]) for index, parts in enumerate(joined)]]  # type: ignore[arg-type]


class LiveHooks:
    """Hooks that never raise, and never change what the model gives."""

    def __init__(
        self,
        network: Network,
        form: InputForm,
        sensors: ChannelSummaries,
        share: float,
        deliver: Callable[[Capture], None],
        report: Callable[[Exception], None],
    ) -> None:
        self._network, self._form, self._sensors, self._share = network, form, sensors, share
        self._deliver, self._report = deliver, report
        self._root = network.family.entry(form.ranks)
        if isinstance(self._root, torch.jit.ScriptModule):
            raise InputError("A TorchScript model takes no hooks; wrap it in a torch.nn.Module.")
        self._parameters = network.parameters(form.ranks)
        self._mode_matters = [one for one in self._root.modules() if _differs_in_training(one)][:1]
        tapped = sum(math.prod(tap.shape) for tap in sensors.all_taps)
        self._largest_raw = _MOST_RAW_VALUES * math.prod(form.shape) / tapped
        self._layers = heard_layers(form, sensors.all_taps) - {network.output_name}
        # A fixed turn would fall into step with clients that take turns.
        self._offsets, self._current = random.Random(0), threading.local()
        self.graphs = GraphLookout()
        self._may_run = unless_in_whole_graph(report)
        self._start, self._finish = self._guarded(self._begin), self._guarded(self._end)

    def attach(self) -> ExitStack:
        """Closing the result takes the hooks off."""
        undo, network = ExitStack(), self._network
        recompile()
        undo.callback(recompile)
        for name in self._layers:
            listen_to(network.layers[name], self._guarded(self._listen, name), undo)
        if network.forward is None:
            wrap(self._root, CALLS, self._around, undo)
        if network.family.generates:
            wrap(network.model, GENERATE, self._around_generate, undo)
        self._lookout = TwinLookout(network.model, self._report)
        undo.callback(self._lookout.close)
        return undo

    def run(self, batch: Any) -> Any:
        """The user's own `forward` cannot be wrapped, so it is called from here."""
        inputs = dict(batch) if isinstance(batch, Mapping) else {PLAIN: batch}
        if self._network.forward is None:
            return self._network.call(inputs)
        return self._around(lambda _: self._network.call(inputs), batch)

    def _around(self, forward: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        self._start(arguments, keywords)
        output = None
        try:
            output = forward(*arguments, **keywords)
        finally:
            self._finish(output)
        return output

    def _around_generate(
        self, generate: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Any:
        outer = getattr(self._current, "generation", None)
        self._current.generation = outer or Generation.of(self._form.main, arguments, keywords)
        try:
            return generate(*arguments, **keywords)
        finally:
            self._current.generation = outer

    def _guarded(self, work: Callable[..., None], *first: Any) -> Callable[..., None]:
        @outside_graphs
        def safely(*arguments: Any) -> None:
            try:
                work(*first, *arguments)
            except Exception as error:
                self._current.capture = None
                self._report(error)

        return lambda *arguments: safely(*arguments) if self._may_run() else None

    def _begin(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self._current.depth = getattr(self._current, "depth", 0) + 1
        if self._current.depth > 1:  # Only the outermost call is a request.
            return
        self._current.capture, self._current.strays = None, None
        if OWN_PASS.get():
            return
        self._lookout.close()
        if self.graphs.notices_recording():
            raise InputError(
                "The model is being recorded as a CUDA graph, whose replays run no hooks and so "
                "cannot be read. Send a share of the traffic through the model itself."
            )
        if any(layer.training for layer in self._mode_matters):
            raise InputError("The model is in training mode, so its activations are not read.")
        generation, copies = getattr(self._current, "generation", None), 1
        if generation.read if generation else goes_on(keywords):
            return
        if generation:
            generation.read = True
            if goes_on(keywords):
                raise InputError("The prompt's start came from a cache, so it cannot be read.")
        inputs = request_inputs(self._form, self._parameters, arguments, keywords)
        if generation:
            copies, inputs = generation.distinct(inputs)
        size = len(inputs[self._form.main]) // copies
        step = max(1, size // max(_FEWEST_READ, math.ceil(self._share * size)))
        rows = range(self._offsets.randrange(step), size, step)
        chosen = slice(rows.start * copies, None, step * copies)
        raw = size < _FEWEST_READ and inputs[self._form.main].numel() <= self._largest_raw
        raw = raw and copies == 1

        def reduce(index: int, output: torch.Tensor, mask: torch.Tensor | None) -> Moments:
            if raw:
                copy = output.detach().clone()
                return (copy,) if mask is None else (copy, mask.clone())
            mask = None if mask is None else mask[chosen]
            return self._sensors.moments(index, output.detach()[chosen], mask)

        if size:
            reader = TapReader(self._form, self._sensors.all_taps, inputs, reduce)
            kept = {key: tensor.detach()[chosen].clone() for key, tensor in inputs.items()}
            self._current.capture = reader, size, rows, kept, raw

    def _listen(self, layer: str, output: Any) -> None:
        if capture := getattr(self._current, "capture", None):
            capture[0].listen(layer, output)
        elif (
            not OWN_PASS.get()
            and (strays := vars(self._current).setdefault("strays", set())) is not None
        ):
            # Layers that ran outside any call. A few may be shared with a decoder, but not all.
            strays.add(layer)
            if strays == self._layers:
                strays.clear()
                raise InputError(
                    "The model's layers ran outside its forward, so nothing could be read. Call "
                    "the model itself, or fit with forward= and call monitor.run(batch)."
                )

    def _end(self, output: Any) -> None:
        self._current.depth -= 1
        if self._current.depth:
            return
        capture, self._current.capture, self._current.strays = self._current.capture, None, set()
        if capture and output is not None:  # Or else the model has raised.
            capture[0].listen(self._network.output_name, output)
            reader, size, rows, inputs, raw = capture
            taps = reader.readings()
            events = mark_queues([*inputs.values(), *(tap[0] for tap in taps)])
            self._deliver(Capture(size, rows, inputs, raw, taps, events))


def _differs_in_training(module: nn.Module) -> bool:
    drops = "Dropout" in type(module).__name__ and getattr(module, "p", 1) > 0
    return drops or getattr(module, "track_running_stats", False)
