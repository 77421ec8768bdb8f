"""Choose the columns of a data frame that a network gets."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from layerwatch.activations.network import ModelError, Network
from layerwatch.activations.taps import main_tensor
from layerwatch.detectors.tables import TableRows
from layerwatch.errors import InputError
from layerwatch.files.names import column_key
from layerwatch.inputs.batch import PLAIN, Batch
from layerwatch.inputs.cells import Frame, is_empty, numbers
from layerwatch.inputs.form import InputForm
from layerwatch.inputs.layout import CATEGORY, NUMBER, TEXT, VECTOR, Column, Layout
from layerwatch.inputs.roles import (
    FREE_TEXT,
    LABELS,
    TIMESTAMP,
    infer_column,
    infer_layout,
    is_embedding,
    is_logged_answer,
)

_PROBED = 16
_NO_NUMBERS, _NO_INPUT = "not numbers", "no input of the model"


def reference_rows(
    frame: Frame,
    network: Network,
    chosen: Sequence[str] | None,
    predictions: Sequence[str] | None,
) -> TableRows:
    """Without a processor, a model gets the first plausible set of columns that it runs on."""
    if not len(frame):
        raise InputError("The reference is empty.")
    if network.name and predictions:
        raise InputError("predictions= is for a model's log. With the model itself, leave it out.")
    found = infer_layout(frame, chosen, predictions)
    if network.encoder:
        return TableRows(frame, _text_layout(frame, found, chosen), network)
    if not (network.processor or is_embedding(found)):  # The text is then no cause of a shift.
        found = replace(found, text=None)
    if not network.name or network.processor:
        if not found.columns:
            raise InputError(f"The table has no column to test. It has only {found.left_out}.")
        # Only a column that was chosen can still be text.
        columns = [replace(x, role=CATEGORY) if x.role == TEXT else x for x in found.columns]
        return TableRows(frame, replace(found, columns=columns, is_input=not network.name), network)
    failures = []
    for layout in _candidates(frame, found, chosen):
        rows = TableRows(frame, layout, network)
        values = rows.inputs(frame.rows(slice(_PROBED)))[PLAIN]
        for number_type in ["float"] + ["integer"] * bool((values == values.round()).all()):
            try:
                _output(rows.taking(number_type), np.arange(min(_PROBED, len(frame))))
                return rows.taking(number_type)
            except ModelError as error:
                failures.append((layout, error))
    layout, failure = failures[0]
    raise InputError(
        f"{failure}\nIt got the columns {[one.name for one in layout.columns][:50]}, and not "
        f"{layout.left_out}. Name its columns with columns=, or turn a data frame into its "
        "input with processor=."
    ) from failure


def window_rows(
    frame: Frame,
    network: Network,
    form: InputForm,
    layout: Layout | None,
    names: Sequence[str] | None,
) -> TableRows:
    """A detector that has no `layout` reads the columns of its `names`, or as many as it needs."""
    if layout is None and len(frame):
        found = infer_layout(frame, names, ())
        if network.encoder:
            layout = _text_layout(frame, found, names)
        else:
            layouts = list(_candidates(frame, found, names))
            layout = next((x for x in layouts if x.width == math.prod(form.shape)), layouts[-1])
    if layout is None or not len(frame):
        raise InputError("The window is empty.")
    own = [column.name for column in layout.columns]
    if layout.by_place and len(own) == len(frame.names) and not any(one in frame for one in own):
        frame = Frame(frame.data.set_axis(own, axis=1))
    return TableRows(frame, layout, network, form.number_type)


def fills_for(rows: TableRows) -> torch.Tensor | None:
    """What stands for an empty cell in the summaries, if the network takes empty cells."""
    layout = rows.layout
    if not layout.is_input or len(layout.scalars) != layout.width:
        return None
    if rows.network.name:
        empty = np.any([is_empty(rows.frame[column.name]) for column in layout.columns], 0)
        if not empty.any() or not _output(rows, np.flatnonzero(empty)[:_PROBED]).isfinite().all():
            return None
    sample = rows.frame.rows(slice(0, None, 1 + len(rows.frame) // 2000)).encode(layout.columns)
    return torch.from_numpy(sample).reshape(len(sample), -1).nanmedian(0).values.nan_to_num(0)


def _output(rows: TableRows, some: np.ndarray) -> torch.Tensor:
    network, values = rows.network, rows.inputs(rows.frame.rows(some))[PLAIN]
    batch = Batch({PLAIN: torch.from_numpy(values).contiguous()}, torch.from_numpy(some))
    with network.undisturbed(seed=0):
        found = main_tensor(network.run(network.place(batch)))
    return found[0] if found else torch.empty(0)


def _text_layout(frame: Frame, found: Layout, chosen: Sequence[str] | None) -> Layout:
    written = [name for name in frame.names if frame[name].dtype.kind in "OT" and name != found.ids]
    texts = [name for name, why in found.left_out.items() if why == FREE_TEXT]
    called = [name for name in frame.names if column_key(name) == "text"]
    names = list(chosen or called or texts or written or frame.names)
    if len(names) != 1:
        raise InputError(
            f"A text model takes one column. Say which of {names} with columns=, or with --column."
        )
    ids = found.ids if found.ids != names[0] else None
    return Layout([Column(str(frame[names[0]].name), TEXT)], ids=ids)


def _candidates(frame: Frame, found: Layout, chosen: Sequence[str] | None) -> Iterator[Layout]:
    """From the plain features alone, up to every column of numbers."""
    own = {column.name: column for column in found.columns}
    own |= {name: infer_column(name, frame[name]) for name in found.left_out}
    order = [one.name for one in found.columns] if chosen else [n for n in frame.names if n in own]
    turns = {
        name: _turn(name, found) for name in order if chosen or _is_numeric(own[name], frame[name])
    }
    if not turns:
        raise InputError(f"None of the columns {frame.names[:50]} holds numbers for the model.")
    for last in [max(turns.values())] if chosen else sorted({*turns.values()}):
        names = [name for name in turns if turns[name] <= last]
        columns = [
            own[name] if own[name].role in (NUMBER, VECTOR) else Column(name) for name in names
        ]
        left_out = {
            name: found.left_out.get(name, _NO_INPUT if name in turns else _NO_NUMBERS)
            for name in frame.names
            if name in own.keys() - {*names}
        }
        yield Layout(columns, left_out, found.ids, found.text, by_place=not chosen)


def _turn(name: str, found: Layout) -> int:
    if name not in found.left_out:
        return int(name in found.predictions or is_logged_answer(name))
    return {TIMESTAMP: 2, LABELS: 4}.get(found.left_out[name], 3)


def _is_numeric(column: Column, cells: Any) -> bool:
    sample = cells.iloc[:2000]
    return column.role in (NUMBER, VECTOR) or bool(
        (~np.isnan(numbers(sample)) | is_empty(sample)).all()
    )
