"""Feed a data frame to a network or to its stand-in, and show its rows in a result."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from layerwatch.activations.network import Network
from layerwatch.activations.sources import Item
from layerwatch.activations.stand_in import CELLS, PREDICTIONS
from layerwatch.detectors.changes.profile import SHOWN_CELLS, Preview
from layerwatch.errors import InputError, RowError
from layerwatch.inputs.batch import PLAIN, ROW
from layerwatch.inputs.cells import Frame, categories
from layerwatch.inputs.layout import CATEGORY, TEXT, VECTOR, Column, Layout, category_code

_VALUES_AT_ONCE, _ROWS_AT_ONCE = 2**22, 8192
_LONGEST_CELL, _LONGEST_TEXT = 200, 2000
_MOST_NEW = 10_000
_NUMBER_TYPES = {"integer": np.int64, "uint8": np.uint8}


@dataclass(frozen=True)
class TableRows:
    """Examples, as `layout` reads them from a frame. The model takes values of `number_type`."""

    frame: Frame
    layout: Layout
    network: Network
    number_type: str = "float"

    def __post_init__(self) -> None:
        needed = [column.name for column in self.layout.columns] + self.layout.predictions
        if missing := [name for name in needed if name not in self.frame]:
            raise InputError(
                f"The table lacks the reference's columns {missing[:10]}. If those are no inputs, "
                "fit again, with labels= for the labels or with columns= for those to read."
            )

    def __iter__(self) -> Iterator[Item | str]:
        step = min(_ROWS_AT_ONCE, max(1, _VALUES_AT_ONCE // self.layout.width))
        for start in range(0, len(self.frame), step):
            try:
                yield from self._items(self.frame.rows(slice(start, start + step)))
            except RowError as error:
                raise RowError(start + error.row, error.cause) from error

    def _items(self, part: Frame) -> Sequence[Item | str]:
        layout = self.layout
        if layout.columns[0].role == TEXT:
            cells = part[layout.columns[0].name]
            if (missing := cells.isna()).any():
                raise RowError(int(missing.argmax()), f"has no text in the column {cells.name!r}.")
            return [str(cell) for cell in cells]
        texts = None
        if layout.text and layout.text in part:
            texts = [cell if isinstance(cell, str) else "" for cell in part[layout.text]]
        return [Item(self.inputs(part), "collated", texts)]

    def inputs(self, part: Frame) -> dict[str, Any]:
        """The network's inputs for these rows."""
        layout, network = self.layout, self.network
        if not layout.is_input:
            made = network.processor(part.data)
            made = network.arguments.name(made) if isinstance(made, tuple | list) else made
            named = made if isinstance(made, Mapping) else {PLAIN: made}
            cells = (
                {ROW: part.encode(layout.narrow).reshape(len(part), -1)} if layout.narrow else {}
            )
            return {key: _numeric(one) for key, one in named.items()} | cells
        exact = self.number_type != "float" or network.precision == torch.float64
        values = part.encode(layout.columns, np.float64 if exact else np.float32)
        if self.number_type != "float":
            if (odd := (values != values.round()).reshape(len(part), -1).any(1)).any():
                raise RowError(
                    odd.argmax(), "holds NaN or a fraction, and the model takes neither."
                )
            values = values.astype(_NUMBER_TYPES[self.number_type])
        if network.name or not layout.predictions:
            return {PLAIN: values}
        outputs = part.encode([Column(name) for name in layout.predictions])
        if layout.are_chances and (odd := ((outputs < 0) | (outputs > 1)).any(1)).any():
            raise RowError(odd.argmax(), f"has no probability from 0 to 1 in {layout.predictions}.")
        return {
            CELLS: values,
            PREDICTIONS: np.nan_to_num(outputs, nan=1 / max(2, outputs.shape[1])),
        }

    def names(self, rows: list[int]) -> list[str] | None:
        """By the column of ids, or by an index that is more than a count."""
        index = self.frame.data.index
        if (ids := self.layout.ids) and ids in self.frame:
            pairs = zip(rows, self.frame[ids].iloc[rows], strict=True)
            return [_cell(cell) or f"row {row}" for row, cell in pairs]
        return [*map(_cell, index[rows])] if index.name or index.dtype.kind not in "iu" else None

    def previews(self, rows: list[int], first: Sequence[str] = ()) -> list[Preview] | None:
        """The rows as they were given, or their texts. The `first` columns are never cut off."""
        layout = self.layout
        if layout.columns[0].role == TEXT:
            return None
        hidden = {one.name for one in layout.columns if one.role == VECTOR}
        if len(layout.columns) > 2 * SHOWN_CELLS:
            hidden |= {one.name for one in layout.columns} - {*first}
        names = [name for name in self.frame.names if name not in hidden]
        if layout.text in names and {*names} <= layout.left_out.keys():
            return [_cell(cell, _LONGEST_TEXT) for cell in self.frame[layout.text].iloc[rows]]
        shown = set(itertools.islice(dict.fromkeys([*first, *names]), SHOWN_CELLS)) & {*names}
        places = [at for at, name in enumerate(self.frame.names) if name in shown]
        names, cells = self.frame.names, self.frame.data.take(rows).to_numpy(object)
        found: list[Preview] = [{names[at]: _cell(row[at]) for at in places} for row in cells]
        return found if places else None

    def new_labels(self) -> dict[str, dict[str, str]]:
        """For each column, what to call each category by its code, if the reference lacks it."""
        found = {}
        for column in (one for one in self.layout.columns if one.role == CATEGORY):
            note = " (new)" * column.knows_all
            names = categories(self.frame[column.name])[1][:_MOST_NEW]
            found[column.name] = {str(category_code(name)): name + note for name in names}
        return found

    def taking(self, number_type: str) -> TableRows:
        return replace(self, number_type=number_type)


def _numeric(values: Any) -> Any:
    if torch.is_tensor(values):
        return values.detach()
    try:
        array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        return array if array.dtype.kind in "iuf" else array.astype(np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"The processor must return numbers: {error}") from error


def _cell(cell: Any, longest: int = _LONGEST_CELL) -> str:
    if np.ndim(cell) == 0 and pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return (
            f"{cell:.0f}" if float(cell).is_integer() and abs(float(cell)) < 1e16 else f"{cell:.5g}"
        )
    return str(cell)[:longest]
