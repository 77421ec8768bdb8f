"""The container of every stored file: safetensors, with a JSON document as one of its tensors."""

import json
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from layerwatch.errors import InputError
from layerwatch.files.atomic import StrPath
from layerwatch.files.digests import digest
from layerwatch.files.locations import Location
from layerwatch.storage.migration import from_format_1
from layerwatch.storage.schema import decode, encode

FORMAT_VERSION = 2


def save_archive(path: StrPath | Location, content: Any) -> None:
    """Store the schema's records, tensors and plain values, in lists and dicts, atomically."""
    Location(str(path)).write(archive_bytes(content))


def content_digest(content: Any) -> str:
    """A digest of anything that can be stored."""
    tensors: list[torch.Tensor] = []
    return digest(json.dumps(encode(content, tensors)), tensors)


def archive_bytes(content: Any) -> bytes:
    tensors: list[torch.Tensor] = []
    document = json.dumps(encode(content, tensors), separators=(",", ":"))
    named = {str(index): tensor for index, tensor in enumerate(tensors)}
    named["document"] = torch.from_numpy(np.frombuffer(bytearray(document.encode()), np.uint8))
    header = {"layerwatch": str(FORMAT_VERSION), "sha256": _checksum(document, tensors)}
    return safetensors.torch.save(named, header)


def load_archive(path: StrPath | Location, holding: str = "any") -> Any:
    """Open a file of any released format, with its tensors on the CPU.

    `holding` is the type that the caller needs, as the schema writes it.
    """
    try:
        with Location(str(path)).local_copy() as copy, safetensors.safe_open(copy, "pt") as file:
            header = file.metadata() or {}
            version = _version(path, header.get("layerwatch", ""))
            count = len(file.keys()) - (version > 1)
            tensors = [file.get_tensor(str(index)).clone() for index in range(count)]
            if version == 1:
                document = header.get("tree", "")
            else:
                document = file.get_tensor("document").numpy().tobytes().decode("latin-1")
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is truncated or is not a Layerwatch file: {error}") from error
    if (digest if version == 1 else _checksum)(document, tensors) != header.get("sha256"):
        raise InputError(f"{path} is damaged: its content does not match its checksum.")
    try:
        tree = json.loads(document)
        return decode(from_format_1(tree, tensors) if version == 1 else tree, tensors, holding)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} does not hold what is needed: {error}") from error


def _checksum(document: str, tensors: list[torch.Tensor]) -> str:
    return digest(f"{document} {[str(tensor.dtype) for tensor in tensors]}", tensors)


def _version(path: StrPath | Location, version: str) -> int:
    if not version.isdecimal() or int(version) < 1:
        raise InputError(f"{path} is not a Layerwatch file.")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, from a newer Layerwatch; "
            f"this one reads up to version {FORMAT_VERSION}. Upgrade Layerwatch."
        )
    return int(version)
