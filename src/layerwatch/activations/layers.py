"""Choose the layers to read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from torch import nn

from layerwatch.activations.network import Network, plain_name
from layerwatch.activations.survey import Survey
from layerwatch.activations.taps import LAST_CALL, Tap
from layerwatch.errors import InputError, unknown

_FEWEST, _MOST = 6, 12


def matching_layers(network: Network, patterns: Sequence[str]) -> dict[str, list[str]]:
    """The layers that each name or shell-style pattern stands for."""
    names = [*network.layers, network.output_name]
    matches = {}
    for pattern in patterns:
        plain = plain_name(pattern)
        matches[pattern] = (
            [plain] if plain in names else [n for n in names if fnmatchcase(n, plain)]
        )
        if not matches[pattern]:
            raise unknown("layer", pattern, names)
    return matches


def named_taps(network: Network, found: Survey, patterns: Sequence[str]) -> list[Tap]:
    """Every readable call of the layers that the user named."""
    chosen: set[str] = set()
    readable = {tap.layer for tap in found.taps}
    for pattern, names in matching_layers(network, patterns).items():
        if set(names).isdisjoint(network.readable):
            raise InputError(
                f"Layer {pattern!r} cannot be read: it depends on more than the input."
            )
        if not any(found.calls[name] for name in names):
            raise InputError(f"Layer {pattern!r} is never called in the model's forward pass.")
        if readable.isdisjoint(names):
            raise InputError(
                f"Layer {pattern!r} cannot be read: it gives no floating-point output "
                "that belongs to one example alone."
            )
        chosen.update(names)
    return [tap for tap in found.taps if tap.layer in chosen]


def leaf_taps(network: Network, found: Survey) -> list[Tap]:
    """Every readable call of each layer that has no layers inside it."""
    parents = {parent for tap in found.taps for parent in _parents(tap.layer)}
    return [tap for tap in found.taps if tap.layer in network.layers.keys() - parents] or found.taps


def last_calls(taps: Sequence[Tap], found: Survey) -> list[Tap]:
    """One tap a layer. A recurrent cell's last call is its final state, at any length."""
    latest = {tap.layer: tap for tap in taps}
    return [
        replace(tap, call=LAST_CALL) if tap.call == found.calls[tap.layer] - 1 else tap
        for tap in latest.values()
    ]


def block_taps(network: Network, found: Survey) -> list[Tap]:
    """The largest blocks that still cut the network into several, spread over its depth."""
    sizes: Counter[str] = Counter()
    for name, module in network.layers.items():
        if found.calls[name] and _has_matrix(module):
            sizes.update([name, *_parents(name)])
    candidates = [
        tap
        for tap in last_calls(found.taps, found)
        if sizes[tap.layer] or _is_activation(network.layers.get(tap.layer))
    ]
    chosen: list[Tap] = []
    for limit in sorted({sizes[tap.layer] for tap in candidates} - {0}, reverse=True):
        small = {tap.layer for tap in candidates if sizes[tap.layer] <= limit}
        outermost = [
            t for t in candidates if t.layer in small and small.isdisjoint(_parents(t.layer))
        ]
        chosen = max(chosen, outermost, key=len)
        if len(chosen) >= _FEWEST:
            break
    if len(chosen) > _MOST:
        chosen = [chosen[round(i * (len(chosen) - 1) / (_MOST - 1))] for i in range(_MOST)]
    return chosen or last_calls(found.taps, found)[-_MOST:]


def transformer_taps(network: Network, found: Survey) -> list[Tap]:
    """Each numbered block that has attention, after the output of that attention."""
    taps = last_calls(found.taps, found)
    readable = {tap.layer for tap in taps}
    blocks: dict[str, str] = {}
    for tap in taps:  # Inner layers finish first, and self-attention runs before any other.
        if "attention" in type(network.layers.get(tap.layer)).__name__.lower():
            numbered = [name for name in _parents(tap.layer) if name.rpartition(".")[2].isdecimal()]
            if numbered and numbered[0] in readable:
                blocks.setdefault(numbered[0], tap.layer)
    return [tap for tap in taps if tap.layer in blocks or tap.layer in blocks.values()]


def text_taps(network: Network, found: Survey) -> list[Tap]:
    """A transformer's blocks with their attention, if they are few; else the usual blocks."""
    taps = transformer_taps(network, found)
    return taps if _FEWEST <= len(taps) <= _MOST else block_taps(network, found)


def _parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:depth]) for depth in range(1, len(parts))]


def _has_matrix(module: nn.Module) -> bool:
    packed = callable(getattr(type(module), "weight", None))  # As a quantised layer keeps it.
    return packed or any(weight.ndim > 1 for weight in module.parameters(recurse=False))


def _is_activation(module: nn.Module | None) -> bool:
    return type(module).__module__ == nn.ReLU.__module__
