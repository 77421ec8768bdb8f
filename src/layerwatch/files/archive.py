"""The one stored format: a safetensors file whose header holds a JSON tree.

The tree refers to tensors by name and to dataclasses by their registered name, so opening a
file builds registered dataclasses and nothing else.
"""

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from typing import Any, TypeVar

import safetensors
import safetensors.torch
import torch

from layerwatch.errors import InputError
from layerwatch.files.atomic import StrPath, write_atomically

FORMAT_VERSION = 1

T = TypeVar("T")
_STORABLE: dict[str, type] = {}


def storable(cls: type[T]) -> type[T]:
    """Allow a dataclass in archives. Its name and its fields become part of the format."""
    _STORABLE[cls.__name__] = cls
    return cls


def digest(text: str, tensors: Iterable[torch.Tensor]) -> str:
    """SHA-256 of a text and of the tensors' shapes and bytes."""
    sha = hashlib.sha256(text.encode())
    for tensor in tensors:
        sha.update(str(tuple(tensor.shape)).encode())
        flat = tensor.detach().cpu().reshape(-1).contiguous()
        sha.update(flat.view(torch.uint8).numpy().data if len(flat) else b"")
    return sha.hexdigest()


def save_archive(path: StrPath, content: Any) -> None:
    """Store a tree of dicts, lists, scalars, tensors and storable dataclasses."""
    write_atomically(path, archive_bytes(content))


def content_digest(content: Any) -> str:
    """A digest of anything that can be stored."""
    tensors: list[torch.Tensor] = []
    return digest(json.dumps(_encode(content, tensors)), tensors)


def archive_bytes(content: Any) -> bytes:
    tensors: list[torch.Tensor] = []
    tree = json.dumps(_encode(content, tensors))
    header = {"layerwatch": str(FORMAT_VERSION), "tree": tree, "sha256": digest(tree, tensors)}
    named = {str(index): tensor for index, tensor in enumerate(tensors)}
    return safetensors.torch.save(named, header)


def fingerprint(content: bytes) -> int:
    """A whole number that is equal for equal content, on any machine."""
    return int.from_bytes(hashlib.sha256(content).digest()[:7])


def load_archive(path: StrPath) -> Any:
    """Open what `save_archive` stored, with its tensors on the CPU."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = file.metadata() or {}
            _check_version(path, header.get("layerwatch", ""))
            tensors = [file.get_tensor(str(index)).clone() for index in range(len(file.keys()))]
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is truncated or is not a Layerwatch file: {error}") from error
    if digest(header.get("tree", ""), tensors) != header.get("sha256"):
        raise InputError(f"{path} is damaged: its content does not match its checksum.")
    return _decode(json.loads(header["tree"]), tensors)


def _check_version(path: StrPath, version: str) -> None:
    if not version.isdecimal():
        raise InputError(f"{path} is not a Layerwatch file.")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, from a newer Layerwatch; "
            f"this one reads up to version {FORMAT_VERSION}. Upgrade Layerwatch."
        )


def _encode(value: Any, tensors: list[torch.Tensor]) -> Any:
    if isinstance(value, torch.Tensor):
        tensors.append(value.detach().cpu().clone(memory_format=torch.contiguous_format))
        return {"tensor": len(tensors) - 1}
    if dataclasses.is_dataclass(value):
        name = type(value).__name__
        if name not in _STORABLE:
            raise TypeError(f"{name} is not storable.")
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"class": name, **_encode(fields, tensors)}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, tensors) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_encode(item, tensors) for item in value]}
    return value


def _decode(node: Any, tensors: list[torch.Tensor]) -> Any:
    match node:
        case {"tensor": index}:
            return tensors[index]
        case {"class": name, "dict": fields}:
            if name not in _STORABLE:
                raise InputError(f"The file holds a {name}, which this Layerwatch does not know.")
            return _STORABLE[name](**_decode({"dict": fields}, tensors))
        case {"dict": items}:
            return {key: _decode(item, tensors) for key, item in items.items()}
        case {"list": items}:
            return [_decode(item, tensors) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, tensors) for item in items)
    return node
