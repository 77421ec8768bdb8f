"""Run a user's model without leaving a trace on it."""

import itertools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

import torch
from torch import nn

from layerwatch.activations.arguments import Arguments, call_with, parameters_of, takes_model
from layerwatch.activations.devices import in_full_precision, seeded
from layerwatch.activations.families import family_of
from layerwatch.activations.offloading import execution_device
from layerwatch.activations.stand_in import StandIn
from layerwatch.activations.text import TextEncoder
from layerwatch.activations.wrappers import unwrap
from layerwatch.errors import InputError
from layerwatch.inputs.batch import ASIDES, MEASURED, Batch

OUTPUT = "output"  # Stands for the whole model among the layers' names.

# Set while Layerwatch itself runs a model, so that a monitor does not take that for traffic.
OWN_PASS = ContextVar("own_pass", default=False)

Listener = Callable[[str, Any], None]


class ModelError(InputError):
    """The user's model raised an error on its inputs."""


def plain_name(name: str) -> str:
    """A module's or a weight's name as it was before `torch.compile`."""
    return ".".join(part for part in name.split(".") if part != "_orig_mod")


class Network:
    """A model with its layers by name, and the user's own ways to prepare inputs and to call it.

    `autocast` names the type that its passes are cast to, if any.
    """

    def __init__(
        self, model: Any, tokenizer: Any = None, forward: Any = None, processor: Any = None
    ) -> None:
        self.given, own_tokenizer, own_processor = unwrap(model)
        tokenizer = own_tokenizer if tokenizer is None else tokenizer
        self.processor = own_processor if processor is None else processor
        if processor is not None and not callable(processor):
            raise InputError("processor must be a function, such as a transformer's `transform`.")
        self.autocast: str | None = None
        model = getattr(self.given, "_orig_mod", self.given)
        parallel = isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel)
        self.model: nn.Module = model.get_submodule("module") if parallel else model
        if forward is not None and not callable(forward):
            raise InputError(f"forward must be a function, not a {type(forward).__name__}.")
        self.forward, self.tokenizer = forward, tokenizer
        self.encoder = None if tokenizer is None else TextEncoder(tokenizer, self.model)
        self.layers = {
            plain_name(name): module
            for name, module in self.model.named_modules()
            if name and not isinstance(module, torch.jit.ScriptModule)  # These take no hooks.
        }
        self.output_name = OUTPUT if OUTPUT not in self.layers else f"({OUTPUT})"
        self.family = family_of(self.model)
        inside = {module for part in self.family.body or [self.model] for module in part.modules()}
        self.readable = [name for name, module in self.layers.items() if module in inside]
        self.readable += [self.output_name] * (not self.family.body)

    @property
    def name(self) -> str | None:
        """What a page calls the model, if it is the user's."""
        if isinstance(self.model, StandIn):
            return None
        published = getattr(getattr(self.model, "config", None), "name_or_path", None)
        last = f" ({published.rstrip('/').rpartition('/')[2]})" if published else ""
        return type(self.model).__name__ + last

    @cached_property
    def arguments(self) -> Arguments:
        """A `forward` of the user's own always takes one batch."""
        return Arguments() if self.forward else Arguments.of(self.model)

    @cached_property
    def is_quantised(self) -> bool:
        return any(".quantized." in type(layer).__module__ for layer in self.model.modules())

    def parameters(self, inputs: Iterable[str]) -> list[str]:
        """The names of all arguments of the module that takes these inputs."""
        return list(parameters_of(self.family.entry(set(inputs))))

    def _first_weight(self) -> torch.Tensor:
        tensors = itertools.chain(self.model.parameters(), self.model.buffers())
        return next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))

    @property
    def device(self) -> torch.device:
        if not (weight := self._first_weight()).is_meta:
            return weight.device
        if (device := execution_device(self.model)) is None:
            raise InputError("The model is on the meta device, so it has no weights. Load them.")
        return device

    @property
    def precision(self) -> torch.dtype:
        return self._first_weight().dtype

    @contextmanager
    def undisturbed(self, seed: int) -> Iterator[None]:
        """Evaluate without gradients, then restore the modes, buffers and random state."""
        modules = list(self.model.modules())
        modes = [module.training for module in modules]
        buffers = [
            (module, name, buffer, buffer.clone())
            for module in modules
            for name, buffer in module.named_buffers(recurse=False)
            if not buffer.is_meta
        ]
        with ExitStack() as stack:
            stack.enter_context(seeded(seed, self.device))
            stack.enter_context(torch.no_grad())
            if "torch._dynamo" in sys.modules:  # Compiled graphs skip hooks added later.
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            try:
                for module in modules:
                    module.training = False
                yield
            finally:
                for module, mode in zip(modules, modes, strict=True):
                    module.training = mode
                for module, name, buffer, saved in buffers:
                    if getattr(module, name) is not buffer:
                        setattr(module, name, buffer)
                    if not torch.equal(buffer, saved):
                        buffer.copy_(saved)

    @contextmanager
    def outside_autocast(self) -> Iterator[str | None]:
        """Keep the statistics in full precision. Gives the type that the caller casts to."""
        own = self.device.type
        ambient = str(torch.get_autocast_dtype(own)).removeprefix("torch.")
        casts = torch.is_autocast_enabled(own)
        with torch.autocast("cpu", enabled=False), torch.autocast(own, enabled=False):
            yield ambient if casts and self.name else None

    def place(self, batch: Batch) -> dict[str, torch.Tensor]:
        """Copies on the model's device and in its precision, which the model may overwrite."""
        device, precision = self.device, self.precision
        return {
            key: tensor.to(device, precision if tensor.is_floating_point() else None, copy=True)
            for key, tensor in batch.tensors.items()
            if key not in MEASURED
        }

    def run(
        self,
        inputs: dict[str, torch.Tensor],
        time_first: bool = False,
        layers: Iterable[str] = (),
        listener: Listener = lambda name, output: None,
    ) -> Any:
        """One forward pass, in which `listener` hears each call of `layers`, then the output."""
        if time_first:
            inputs = {key: x.transpose(0, 1) if x.ndim > 1 else x for key, x in inputs.items()}
        thread, layers = threading.get_ident(), set(layers)
        body_alone = bool(self.family.body and layers and layers <= set(self.readable))
        precision = self.autocast and getattr(torch, self.autocast)

        def hook(name: str, module: nn.Module, arguments: Any, output: Any) -> None:
            if threading.get_ident() == thread:  # A server may be running the same model.
                listener(name, output)

        with ExitStack() as hooks:
            hooks.callback(OWN_PASS.reset, OWN_PASS.set(True))
            hooks.enter_context(in_full_precision(self.device))
            if precision:
                hooks.enter_context(torch.autocast(self.device.type, precision))
            for name in layers - {self.output_name}:
                hooks.enter_context(self.layers[name].register_forward_hook(partial(hook, name)))
            try:
                output = self.call(inputs, body_alone)
            except InputError:
                raise
            except Exception as error:
                given = ", ".join(
                    f"{k} {tuple(x.shape)} {x.dtype}".strip()
                    for k, x in inputs.items()
                    if k not in ASIDES
                )
                raise ModelError(f"The model failed on a batch of {given}: {error}") from error
        listener(self.output_name, output)
        return output

    def call(self, inputs: dict[str, torch.Tensor], body_alone: bool = False) -> Any:
        if self.forward:
            return call_with(self.forward, inputs, [self.model] * takes_model(self.forward, inputs))
        return call_with(
            self.family.body_call() if body_alone else self.family.entry(inputs), inputs
        )
