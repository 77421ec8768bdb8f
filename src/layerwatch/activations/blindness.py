"""Notice the ways in which traffic can pass a monitor unseen."""

import sys
from collections.abc import Callable
from itertools import zip_longest
from typing import Any
from weakref import WeakSet

import torch
from torch import nn

from layerwatch.activations.attachments import is_wrapped
from layerwatch.activations.network import OWN_PASS
from layerwatch.errors import InputError


def outside_graphs(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep `torch.compile` from tracing our own work."""
    disabled: Callable[..., Any] = torch.compiler.disable(function)
    return disabled


def recompile() -> None:
    """Graphs that were compiled earlier know nothing of new hooks, or still call the old ones."""
    if any(sys.modules["torch._dynamo"].utils.counters.values()):
        torch.compiler.reset()


def unless_in_whole_graph(report: Callable[[Exception], None]) -> Callable[[], bool]:
    """Gives a check of whether hooks may run. Under `fullgraph=True` they would raise,
    and an export would record them.
    """

    def may_break_graph() -> bool:
        if torch.compiler.is_exporting():
            return False
        tracer = sys.modules["torch._dynamo"].symbolic_convert.InstructionTranslator.current_tx()
        if tracer.one_graph:
            report(InputError("The model is compiled with fullgraph=True, so it cannot be read."))
        return not tracer.one_graph

    at_tracing = torch.compiler.assume_constant_result(may_break_graph)

    def may_run() -> bool:
        if torch.compiler.is_compiling():
            return bool(at_tracing())
        return not torch.jit.is_tracing()  # type: ignore[attr-defined]

    return may_run


class TwinLookout:
    """Until the model has had traffic, looks out for a copy that is being run in its place."""

    def __init__(self, model: nn.Module, report: Callable[[Exception], None]) -> None:
        self._model, self._report = model, report
        self._seen: WeakSet[nn.Module] = WeakSet(model.modules())
        self._handle = nn.modules.module.register_module_forward_pre_hook(self._look)

    def close(self) -> None:
        self._handle.remove()

    def _look(self, module: nn.Module, arguments: Any) -> None:
        if torch.compiler.is_compiling() or OWN_PASS.get() or module in self._seen:
            return
        self._seen.add(module)
        if not is_wrapped(module) and self._is_twin(module):
            self.close()
            self._report(
                InputError(
                    f"Another {type(module).__name__} with the same weights is being run, and not "
                    "the watched one. Load the detector with the very object that serves traffic."
                )
            )

    def _is_twin(self, module: nn.Module) -> bool:
        pairs = list(zip_longest(self._model.parameters(), module.parameters()))
        if not pairs or any(
            a is None or b is None or a.shape != b.shape or b.is_meta for a, b in pairs
        ):
            return False
        own, other = (weight.detach().flatten()[:64].float().cpu() for weight in pairs[0])
        wraps_ours = any(one is self._model for one in module.modules())
        return not wraps_ours and torch.allclose(own, other, rtol=0.01, atol=1e-4)
