"""Choose a device, and do alike on all of them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from layerwatch.errors import InputError

CPU = torch.device("cpu")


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


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Fix the random numbers of the CPU and of `device`, and then give the caller's back."""
    others = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=device.type if others else "cuda"):
        torch.default_generator.manual_seed(seed)
        for other in others:
            state = torch.Generator(other).manual_seed(seed).get_state()
            torch.get_device_module(other).set_rng_state(state, other)
        yield


def with_doubles(device: torch.device) -> torch.device:
    """Where to work in double precision, which Apple's GPUs lack."""
    return device if device.type == "cuda" else CPU


class _FullPrecision:
    """CUDA convolves in TF32 by default, and a large window would show that rounding as a shift.

    The setting belongs to the process, so the last of the overlapping passes gives it back.
    """

    def __init__(self) -> None:
        self._lock, self._passes = threading.Lock(), 0
        self._saved = "", ""

    @contextmanager
    def __call__(self, device: torch.device) -> Iterator[None]:
        if device.type != "cuda":
            yield
            return
        cudnn: Any = torch.backends.cudnn
        with self._lock:
            if not self._passes:
                self._saved = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
                if "tf32" in self._saved:
                    cudnn.allow_tf32 = False  # Unlike the newer flags, it keeps both kinds agreed.
                    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
            self._passes += 1
        try:
            yield
        finally:
            with self._lock:
                self._passes -= 1
                if not self._passes and "tf32" in self._saved:
                    cudnn.allow_tf32 = True
                    cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = self._saved


in_full_precision = _FullPrecision()
