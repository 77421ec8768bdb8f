"""Read .npy, .npz and IDX files."""

import functools
import gzip
import math
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from layerwatch.errors import FileError, InputError

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_INPUT_NAMES = ("images", "inputs", "x", "data", "features")
_LABEL_NAMES = ("labels", "label", "y", "targets", "target")


def _naming_damage[T](reader: Callable[[Path], T]) -> Callable[[Path], T]:
    @functools.wraps(reader)
    def read(path: Path) -> T:
        try:
            return reader(path)
        except InputError:
            raise
        except (ValueError, EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
            raise FileError(path, f"cannot be read as an array of numbers: {error}") from error

    return read


@_naming_damage
def read_idx(path: Path) -> np.ndarray:
    """Read the format of MNIST, gzipped or not."""
    raw = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    if len(raw) < 4 or raw[:2] != b"\0\0" or raw[2] not in _IDX_TYPES:
        raise InputError(f"{path} is not an IDX file.")
    shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4).tolist()
    dtype = np.dtype(_IDX_TYPES[raw[2]])
    body = raw[4 + 4 * len(shape) :]
    if len(body) != math.prod(shape) * dtype.itemsize:
        raise InputError(f"{path} is truncated: it does not hold its stated shape {shape}.")
    return np.frombuffer(body, dtype).reshape(shape).astype(dtype.newbyteorder("="))


@_naming_damage
def read_npy(path: Path) -> np.ndarray:
    """Map the file, so that it may be larger than memory."""
    array: np.ndarray = np.load(path, mmap_mode="r", allow_pickle=False)
    return array


@_naming_damage
def read_npz(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the inputs, and the labels if the file has any."""
    with np.load(path, allow_pickle=False) as file:
        labels = [name for name in file.files if name.lower() in _LABEL_NAMES]
        others = [name for name in file.files if name not in labels]
        inputs = [name for name in others if name.lower() in _INPUT_NAMES] or others
        if len(inputs) != 1:
            cause = f"exactly one must be named one of {list(_INPUT_NAMES)}."
            raise FileError(path, f"holds the arrays {file.files}; {cause}")
        return file[inputs[0]], file[labels[0]] if labels else None
