"""Attach to a user's modules in a way that no saved file and no copy inherits."""

import copy
import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from torch import nn

# Gets the module's own `forward`, and then the arguments of a call.
Around = Callable[..., Any]

_OURS = ("__getstate__", "_replicate_for_data_parallel")


# Hooks would miss `model.forward(x)`, and `forward` alone would miss what the user's hooks do.
CALLS, GENERATE = ("_call_impl", "forward"), ("generate",)
_WRAPPED = CALLS + GENERATE


class _Wrapper:
    def __init__(self, module: nn.Module, name: str, around: Around) -> None:
        self.inner, self.own = getattr(module, name), name in vars(module)
        functools.update_wrapper(self, self.inner, updated=())
        self.around: Around | None = around

    @property
    def __code__(self) -> Any:
        """`torch.export` asks for it."""
        return self.inner.__code__

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self.around is None:
            return self.inner(*arguments, **keywords)
        return self.around(self.inner, *arguments, **keywords)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """For a module that copies its attributes by itself, as a parametrized one does."""
        return copy.deepcopy(self.inner, memo)


class _Listener:
    def __init__(self, listen: Callable[[Any], None] | None) -> None:
        self.listen = listen

    def __call__(self, module: nn.Module, arguments: Any, output: Any) -> None:
        if self.listen is not None:
            self.listen(output)

    def __deepcopy__(self, memo: dict[int, Any]) -> _Listener:
        return _Listener(None)


def listen_to(module: nn.Module, listen: Callable[[Any], None], undo: ExitStack) -> None:
    """Hand each output of `module` to `listen`, until `undo` closes."""
    _shield(module, undo)
    undo.enter_context(module.register_forward_hook(_Listener(listen)))


def wrap(module: nn.Module, methods: tuple[str, ...], around: Around, undo: ExitStack) -> None:
    """Send each call of these methods of `module` through `around`, until `undo` closes."""
    _shield(module, undo)
    vars(module).update(wrappers := {name: _Wrapper(module, name, around) for name in methods})

    @undo.callback
    def unwrap() -> None:
        for wrapper in wrappers.values():
            wrapper.around = None  # A later monitor may have wrapped this one.
        _unwrap(vars(module), lambda one: one.around is None)


def is_wrapped(module: nn.Module) -> bool:
    return any(isinstance(vars(module).get(name), _Wrapper) for name in _WRAPPED)


def _unwrap(
    attributes: dict[str, Any], chosen: Callable[[_Wrapper], bool]
) -> list[tuple[str, _Wrapper]]:
    removed = []
    for name in _WRAPPED:
        while isinstance(wrapper := attributes.get(name), _Wrapper) and chosen(wrapper):
            removed.append((name, attributes.pop(name)))
            attributes.update({name: wrapper.inner} if wrapper.own else {})
    return removed


def _shield(module: nn.Module, undo: ExitStack) -> None:
    """Pickling and copying ask the instance for its state, so it can leave ours out."""
    shields = functools.partial(_own_state, module), functools.partial(_replicate, module)
    vars(module).update(zip(_OURS, shields, strict=True))

    @undo.callback
    def unshield() -> None:
        listened = any(isinstance(one, _Listener) for one in module._forward_hooks.values())
        for name in () if listened or is_wrapped(module) else _OURS:
            vars(module).pop(name, None)


def _own_state(module: nn.Module) -> dict[str, Any]:
    state = {
        name: one for name, one in type(module).__getstate__(module).items() if name not in _OURS
    }
    _unwrap(state, lambda one: True)
    hooks = state["_forward_hooks"]
    own = ((key, hook) for key, hook in hooks.items() if not isinstance(hook, _Listener))
    return state | {"_forward_hooks": type(hooks)(own)}


def _replicate(module: nn.Module) -> nn.Module:
    """A replica on another GPU must run its own weights, and is traffic too."""
    replica: nn.Module = type(module)._replicate_for_data_parallel(module)
    for name, wrapper in reversed(_unwrap(vars(replica), lambda one: True)):
        if wrapper.around is not None:
            vars(replica)[name] = _Wrapper(replica, name, wrapper.around)
    return replica
