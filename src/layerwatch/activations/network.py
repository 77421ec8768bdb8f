"""Run a user's model without leaving a trace on it."""

import inspect
import itertools
import sys
import threading
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import nn

from layerwatch.activations.text import TextEncoder
from layerwatch.errors import InputError
from layerwatch.inputs.batch import PLAIN, Batch

OUTPUT = "output"  # Stands for the whole model among the layers' names.

# Set while Layerwatch itself runs a model, so that a monitor does not take that for traffic.
OWN_PASS = ContextVar("own_pass", default=False)

Listener = Callable[[str, Any], None]


class ModelError(InputError):
    """The user's model raised an error on its inputs."""


def choose_device(name: str = "auto") -> torch.device:
    """The named device, or for `auto` the accelerator if there is one."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return accelerator or torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:1.") from error
    if device.type not in ("cpu", accelerator and accelerator.type):
        raise InputError(f"The device {name!r} is not available on this machine.")
    return device


def plain_name(name: str) -> str:
    """A module's or a weight's name as it was before `torch.compile`."""
    return ".".join(part for part in name.split(".") if part != "_orig_mod")


class Network:
    """A model with its tokenizer, its layers by name, and the user's own way to call it."""

    def __init__(self, model: nn.Module, tokenizer: Any = None, forward: Any = None) -> None:
        if not isinstance(model, nn.Module):
            raise InputError(f"The model must be a torch.nn.Module, not a {type(model).__name__}.")
        self.given, model = model, getattr(model, "_orig_mod", model)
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

    def _first_weight(self) -> torch.Tensor:
        tensors = itertools.chain(self.model.parameters(), self.model.buffers())
        return next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))

    @property
    def device(self) -> torch.device:
        return self._first_weight().device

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
        ]
        gpus = [self.device] if self.device.type == "cuda" else []
        with ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng(gpus))
            stack.enter_context(torch.no_grad())
            if "torch._dynamo" in sys.modules:  # Compiled graphs skip hooks added later.
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                torch.cuda.default_generators[gpu.index].manual_seed(seed)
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

    def place(self, batch: Batch) -> dict[str, torch.Tensor]:
        """Copies on the model's device and in its precision, which the model may overwrite."""
        weight = self._first_weight()
        return {
            key: tensor.to(
                weight.device, weight.dtype if tensor.is_floating_point() else None, copy=True
            )
            for key, tensor in batch.tensors.items()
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
        thread = threading.get_ident()

        def hook(name: str, module: nn.Module, arguments: Any, output: Any) -> None:
            if threading.get_ident() == thread:  # A server may be running the same model.
                listener(name, output)

        with ExitStack() as hooks:
            hooks.callback(OWN_PASS.reset, OWN_PASS.set(True))
            for name in set(layers) - {self.output_name}:
                hooks.enter_context(self.layers[name].register_forward_hook(partial(hook, name)))
            try:
                output = self.call(inputs)
            except InputError:
                raise
            except Exception as error:
                given = ", ".join(
                    f"{k} {tuple(x.shape)} {x.dtype}".strip() for k, x in inputs.items()
                )
                raise ModelError(f"The model failed on a batch of {given}: {error}") from error
        listener(self.output_name, output)
        return output

    def entry(self, inputs: Container[str]) -> Any:
        """The module that takes these inputs: the model, or an encoder-decoder's encoder."""
        model: Any = self.model
        has_decoder = getattr(getattr(model, "config", None), "is_encoder_decoder", False)
        if has_decoder and "decoder_input_ids" not in inputs and "pixel_values" not in inputs:
            return model.get_encoder()
        return model

    def call(self, inputs: dict[str, torch.Tensor]) -> Any:
        """Named inputs go in as the keywords that the function names, or whole if it names none."""
        function = self.forward or self.entry(inputs)
        if PLAIN in inputs and self.forward is None:
            return function(inputs[PLAIN])
        parameters = inspect.signature(getattr(function, "forward", function)).parameters
        required = [name for name, one in parameters.items() if one.default is one.empty]
        named = {key: tensor for key, tensor in inputs.items() if key in parameters}
        kinds = [one.kind for one in parameters.values()]
        open_ended = inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL
        if PLAIN not in inputs and (named or kinds[0] in open_ended):
            return function(**(inputs if inspect.Parameter.VAR_KEYWORD in kinds else named))
        takes_model = self.forward and len(required) == 2 and kinds[1] not in open_ended
        return function(*[self.model] * bool(takes_model), inputs.get(PLAIN, inputs))
