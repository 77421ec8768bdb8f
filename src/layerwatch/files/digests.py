"""Digests of content, which are equal on any machine."""

import hashlib
from collections.abc import Iterable

import torch


def digest(text: str, tensors: Iterable[torch.Tensor]) -> str:
    """SHA-256 of a text and of the tensors' shapes and bytes."""
    sha = hashlib.sha256(text.encode())
    for tensor in tensors:
        sha.update(str(tuple(tensor.shape)).encode())
        flat = tensor.detach().cpu().reshape(-1).contiguous()
        sha.update(flat.view(torch.uint8).numpy().data if len(flat) else b"")
    return sha.hexdigest()


def fingerprint(content: bytes) -> int:
    """A whole number that is equal for equal content."""
    return int.from_bytes(hashlib.sha256(content).digest()[:7])
