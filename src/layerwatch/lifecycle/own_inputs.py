"""A user's examples as the detector reads them, and as their own functions get them."""

import zlib
from typing import Any

import numpy as np
import torch

from layerwatch.activations.feed import feed
from layerwatch.activations.network import Network
from layerwatch.activations.sources import Item
from layerwatch.corruptions.draws import Draws
from layerwatch.detectors.corrupting import corrupt_texts
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.tables import TableRows
from layerwatch.inputs.batch import ASIDES, EMPTY, PLAIN, Tensors, mask_of
from layerwatch.inputs.cells import Frame
from layerwatch.lifecycle.own_examples import OwnExamples


def detector_inputs(network: Network, fitted: FittedDetector, examples: OwnExamples) -> Any:
    corrupted = any(note.corruption for note in examples.notes)
    if corrupted and not _is_text(examples):
        return [Item(one, "example") for one in _tensors(network, fitted, examples)]
    return _texts(examples) if corrupted else _plain(network, fitted, examples)


def model_inputs(network: Network, fitted: FittedDetector, examples: OwnExamples) -> Any:
    """Strings, or one tensor or a dict of them. Examples that differ in size stay a list."""
    if _is_text(examples):
        return _texts(examples)
    rows = [
        {key: one for key, one in row.items() if key not in ASIDES}
        for row in _tensors(network, fitted, examples)
    ]
    found: dict[str, Any] = {}
    for key in rows[0]:
        own = [
            row[key].to(network.device, network.precision if row[key].is_floating_point() else None)
            for row in rows
        ]
        found[key] = torch.stack(own) if len({one.shape for one in own}) == 1 else own
    return found.get(PLAIN, found)


def _is_text(examples: OwnExamples) -> bool:
    return isinstance(examples.items, list) and isinstance(examples.items[0], str)


def _plain(network: Network, fitted: FittedDetector, examples: OwnExamples) -> Any:
    items = examples.items
    if not isinstance(items, list):
        assert fitted.layout is not None
        return TableRows(Frame(items), fitted.layout, network, fitted.form.number_type)
    if not isinstance(items[0], np.ndarray | np.generic):
        return items
    # An array is ready for the model, also where a processor prepares files.
    if len({(np.shape(one), one.dtype) for one in items}) == 1:
        return [Item({PLAIN: np.stack(items)}, "collated")]
    return [Item({PLAIN: np.asarray(one)}, "example") for one in items]


def _is_harsh(examples: OwnExamples) -> bool:
    return any(note.harsh for note in examples.notes)


def _texts(examples: OwnExamples) -> list[str]:
    texts = list(examples.items)
    for name in {note.corruption for note in examples.notes if note.corruption}:
        rows = [at for at, note in enumerate(examples.notes) if note.corruption == name]
        for at, text in zip(
            rows,
            corrupt_texts([texts[at] for at in rows], name, 0, _is_harsh(examples)),
            strict=True,
        ):
            texts[at] = text
    return texts


def _tensors(network: Network, fitted: FittedDetector, examples: OwnExamples) -> list[Tensors]:
    """Each example's own, under its corruption if it has one. Empty cells are NaN again."""
    form, rows = fitted.form, dict[int, Tensors]()
    batches = list(feed(network, form, _plain(network, fitted, examples)))
    names = np.array([note.corruption or "" for note in examples.notes])
    harsh = _is_harsh(examples)
    corrupt = (
        form.kind.corrupter([one.tensors[form.main] for one in batches]) if any(names) else None
    )
    for batch in batches:
        main, own = batch.tensors[form.main].clone(), names[batch.rows.numpy()]
        for name in sorted(set(own) - {""}):
            assert corrupt is not None
            draws = Draws(zlib.crc32(f"{name} {int(batch.rows[0])}".encode()), harsh)
            changed = corrupt(
                form.kind.named_corruptions()[name], main, mask_of(batch.tensors), draws
            )
            main[own == name] = changed.to(main.dtype)[own == name]
        if EMPTY in batch.tensors:
            main = main.masked_fill(batch.tensors[EMPTY], torch.nan)
        tensors = {key: one for key, one in batch.tensors.items() if key != EMPTY} | {
            form.main: main
        }
        rows |= {
            row: {key: x[at] for key, x in tensors.items()}
            for at, row in enumerate(batch.rows.tolist())
        }
    return [rows[row] for row in range(len(rows))]
