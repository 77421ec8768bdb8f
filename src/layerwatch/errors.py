"""The errors that Layerwatch raises on purpose."""

import difflib
import importlib.util
import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, SupportsInt


class InputError(ValueError):
    """Data, a file or a setting cannot be used; the message names the cause."""


class RowError(InputError):
    """One example cannot be used. `row` counts from 0, and `cause` ends the sentence about it."""

    def __init__(self, row: SupportsInt, cause: str) -> None:
        super().__init__(int(row), cause)
        self.row, self.cause = int(row), cause

    def __str__(self) -> str:
        return f"Row {self.row} {self.cause}"


class FileError(InputError):
    """One file cannot be used. `cause` ends the sentence about it."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path} {self.cause}"


class NotFittedError(InputError, RuntimeError):
    """A detector was used before `fit`."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """An error for a misspelt name, with the names that come closest."""
    names = list(known)
    if len(names) > 15:
        closest = difflib.get_close_matches(str(name), names, n=5, cutoff=0)
        return InputError(f"Unknown {kind} {name!r}. The closest are {', '.join(closest)}.")
    return InputError(f"Unknown {kind} {name!r}. Choose from {', '.join(names)}.")


def require_installed(package: str, extra: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise InputError(f"This needs {package}: install Layerwatch with the extra `{extra}`.")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    require_installed(module.partition(".")[0], extra)
    return importlib.import_module(module)


def with_settings[T](build: Callable[..., T], settings: Mapping[str, Any]) -> T:
    """Call `build` with keyword settings, naming any that it does not have."""
    known = inspect.signature(build).parameters
    for name in settings:
        if name not in known:
            raise unknown("setting", name, known)
    return build(**settings)
