"""Detect that a PyTorch network's inputs have shifted, from its inner activations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from layerwatch.errors import InputError, NotFittedError

if TYPE_CHECKING:
    from layerwatch.detectors.detector import Detector
    from layerwatch.detectors.result import Result

__all__ = ["Detector", "InputError", "NotFittedError", "Result"]

_MODULES = {"Detector": "detectors.detector", "Result": "detectors.result"}


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `layerwatch --help` should not pay.
    if name not in _MODULES:
        raise AttributeError(f"module 'layerwatch' has no attribute {name!r}")
    return getattr(import_module(f"layerwatch.{_MODULES[name]}"), name)
