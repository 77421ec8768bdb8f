"""Open what `torch.save` wrote, without running code from it."""

import collections
import io
import pickle
import re
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from layerwatch.errors import FileError

_STORAGES = {
    f"{name}Storage": getattr(torch, name.lower())
    for name in ("Double", "Float", "Half", "BFloat16", "Long", "Int", "Short", "Bool")
} | {"ByteStorage": torch.uint8, "CharStorage": torch.int8}


def read_torch_file(path: Path, allowed: Mapping[str, Any] | None = None) -> Any:
    """Tensors in plain containers. `allowed` has harmless classes, by their names in the file."""
    try:
        if not zipfile.is_zipfile(path):
            return _read_before_zip(path.read_bytes(), allowed or {})
        with torch.serialization.safe_globals([(x, name) for name, x in (allowed or {}).items()]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        named = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"holds a {named[1]}, which only running code could open" if named else "is damaged"
        raise FileError(path, f"{cause}. Save only tensors, such as model.state_dict().") from error


def _read_before_zip(content: bytes, allowed: Mapping[str, Any]) -> Any:
    """The format before PyTorch 1.6, which torch itself now opens only by running its code.

    Five pickles come first, of which the fourth is the state and the fifth lists its storages.
    """
    file = io.BytesIO(content)
    storages: dict[str, torch.Tensor] = {}
    *_, state, keys = (_Unpickler(file, allowed, storages, len(content)).load() for _ in range(5))
    if sorted(keys) != sorted(storages):
        raise pickle.UnpicklingError("A storage is missing.")
    for key in keys:
        raw = storages[key].view(torch.uint8).numpy()
        count = int.from_bytes(file.read(8), "little")
        if count != len(storages[key]) or file.readinto(raw.data) != len(raw):
            raise pickle.UnpicklingError("A storage is cut short.")
    return state


class _Unpickler(pickle.Unpickler):
    def __init__(
        self,
        file: io.BytesIO,
        allowed: Mapping[str, Any],
        storages: dict[str, torch.Tensor],
        room: int,
    ) -> None:
        super().__init__(file, encoding="utf-8")
        self._storages, self._room = storages, room
        self._known = {
            # A pickle can set attributes on what it is given, so it gets copies.
            **{name: type(one.__name__, (one,), {}) for name, one in allowed.items()},
            "__builtin__.set": set,
            "torch.Size": torch.Size,
            "collections.OrderedDict": collections.OrderedDict,
            "torch._utils._rebuild_tensor": partial(_tensor),
            "torch._utils._rebuild_tensor_v2": partial(_tensor),
            "torch._utils._rebuild_parameter": lambda data, *unused: data,
        }
        for module in ("torch", "torch.cuda"):
            self._known |= {f"{module}.{name}": dtype for name, dtype in _STORAGES.items()}

    def find_class(self, module: str, name: str) -> Any:
        if (whole := f"{module}.{name}") not in self._known:
            raise pickle.UnpicklingError(f"GLOBAL {whole} is not allowed.")
        return self._known[whole]

    def persistent_load(self, identity: Any) -> torch.Tensor:
        kind, *facts = identity
        if kind != "storage" or facts[4] is not None:
            raise pickle.UnpicklingError("Only whole storages can be read.")
        dtype, key, _, count, _ = facts
        if key not in self._storages:
            self._room -= count * dtype.itemsize
            if self._room < 0:
                raise pickle.UnpicklingError("The storages are larger than the file.")
            self._storages[key] = torch.zeros(count, dtype=dtype)
        return self._storages[key]


def _tensor(storage: torch.Tensor, offset: int, size: Any, stride: Any, *unused: Any) -> Any:
    return torch.Tensor.as_strided(storage, size, stride, offset)
