"""Turn objects into the records of schema.yml and back, checking every field on the way."""

from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from layerwatch.errors import InputError


@dataclass(frozen=True)
class Record:
    """`fields` are the format. `python` and `renamed` say what holds them in today's code."""

    python: str
    fields: dict[str, str]
    renamed: dict[str, str] = field(default_factory=dict)

    @property
    def build(self) -> Any:
        module, _, name = f"layerwatch.{self.python}".rpartition(".")
        return getattr(import_module(module), name)


_SCHEMA = yaml.load(Path(__file__).with_name("schema.yml").read_text(), yaml.CSafeLoader)
UNIONS: dict[str, str] = _SCHEMA["unions"]
RECORDS = {name: Record(**entry) for name, entry in _SCHEMA["records"].items()}

_BY_CLASS = {f"layerwatch.{record.python}": name for name, record in RECORDS.items()}
_PLAIN = {type(None): "none", bool: "bool", int: "int", float: "float", str: "str"}
_CONTAINERS = {
    list: "list",
    tuple: "list",
    dict: "dict",
    torch.Tensor: "tensor",
    np.ndarray: "array",
}


@cache
def alternatives(allowed: str) -> dict[str, tuple[str, str]]:
    """By what a value is: the name under which the type allows it, and the type of its items."""
    found: dict[str, tuple[str, str]] = {}
    for one in allowed.split(" | "):
        name, _, items = one.removesuffix("]").partition("[")
        tags = {"tuple": ["list"], "float": ["float", "int"]}.get(name, [name])
        found |= (
            alternatives(UNIONS[name]) if name in UNIONS else dict.fromkeys(tags, (name, items))
        )
    return found


def _allow(tag: str, allowed: str, where: str) -> tuple[str, str]:
    if allowed != "any" and tag not in alternatives(allowed):
        raise InputError(f"{where} is of the type {tag}, and not {allowed}.")
    return (tag, "any") if allowed == "any" else alternatives(allowed)[tag]


def encode(value: Any, tensors: list[torch.Tensor], allowed: str = "any", where: str = "it") -> Any:
    """A tree for JSON, which refers to the tensors that it appends to `tensors`."""
    value = value.item() if isinstance(value, np.generic) else value
    tag = _PLAIN.get(type(value)) or _BY_CLASS.get(
        f"{type(value).__module__}.{type(value).__name__}"
    )
    tag = tag or next((tag for one, tag in _CONTAINERS.items() if isinstance(value, one)), None)
    if tag is None:
        raise InputError(
            f"A {type(value).__name__} cannot be stored: schema.yml has no record of it."
        )
    items = _allow(tag, allowed, where)[1]
    if tag in ("tensor", "array"):
        tensor = value.detach().cpu() if tag == "tensor" else torch.from_numpy(value.copy())
        tensors.append(tensor.clone(memory_format=torch.contiguous_format))
        return {tag: len(tensors) - 1}
    if tag == "list":
        return [encode(item, tensors, items, where) for item in value]
    if tag == "dict":
        return {tag: {key: encode(item, tensors, items, where) for key, item in value.items()}}
    if (record := RECORDS.get(tag)) is None:
        return value
    return {
        tag: {
            name: encode(
                getattr(value, record.renamed.get(name, name)), tensors, kind, f"{tag}.{name}"
            )
            for name, kind in record.fields.items()
        }
    }


def decode(node: Any, tensors: list[torch.Tensor], allowed: str = "any", where: str = "it") -> Any:
    """Undo `encode`. Only the schema's own classes are ever built."""
    if not isinstance(node, dict):
        name, items = _allow(_PLAIN.get(type(node), "list"), allowed, where)
        if not isinstance(node, list):
            return node
        return (tuple if name == "tuple" else list)(decode(x, tensors, items, where) for x in node)
    ((tag, content),) = node.items()
    items = _allow(tag, allowed, where)[1]
    if tag in ("tensor", "array"):
        return tensors[content] if tag == "tensor" else tensors[content].numpy()
    if tag == "dict":
        return {key: decode(item, tensors, items, where) for key, item in content.items()}
    if (record := RECORDS.get(tag)) is None:
        raise InputError(f"{where} is a {tag}, which this Layerwatch does not know.")
    if odd := content.keys() ^ record.fields.keys():
        raise InputError(
            f"its {tag} {'has' if min(odd) in content else 'lacks'} the field {min(odd)}."
        )
    return record.build(
        **{
            record.renamed.get(name, name): decode(content[name], tensors, kind, f"{tag}.{name}")
            for name, kind in record.fields.items()
        }
    )
