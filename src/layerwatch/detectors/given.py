"""Take what the user gave. pandas is slow to import, so that waits until a table comes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from layerwatch.activations.network import Network
from layerwatch.activations.sources import is_frame
from layerwatch.activations.stand_in import StandIn
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.result import Result
from layerwatch.errors import InputError
from layerwatch.files.media import media_paths
from layerwatch.inputs.batch import PLAIN, ROW, Batch
from layerwatch.inputs.layout import NARROWEST_EMBEDDING

if TYPE_CHECKING:
    from layerwatch.detectors.tables import TableRows
    from layerwatch.inputs.cells import Frame


def network_for(
    fitted: FittedDetector,
    path: str,
    model: Any = None,
    tokenizer: Any = None,
    forward: Any = None,
    processor: Any = None,
) -> Network:
    """The model, with all that the detector stored at `path` needs beside it."""
    if (model is None) != (fitted.model is None):
        remedy = "Give that model too" if fitted.model else "Give none to open it"
        raise InputError(f"{path} was fitted on {fitted.model or 'no model'}. {remedy}.")
    settings, own = fitted.settings, StandIn(fitted.layout) if model is None else model
    network = Network(own, tokenizer, forward, processor)
    if settings.has_forward and forward is None:
        raise InputError(f"{path} was fitted with forward=. Pass the same function to load.")
    if settings.has_processor and network.processor is None:
        raise InputError(f"{path} was fitted with processor=. Pass the same one to load.")
    if fitted.tokenizer is not None and network.tokenizer is None:
        network = Network(own, fitted.tokenizer.build(), forward, processor)
    elif fitted.tokenizer is not None:
        fitted.tokenizer.require(network.tokenizer)
    network.autocast = settings.autocast
    return network


def as_frame(data: Any, network: Network, names: Sequence[str] | None = None) -> Frame | None:
    """A table of any library. With no model, also records, and an array that is no embedding.

    An array's columns get these `names`, however many they are, if they are as many.
    """
    alone = network.name is None
    if hasattr(data, "to_pandas") and (alone or hasattr(data, "__array__")):
        data = data.to_pandas()
    listed = isinstance(data, list | tuple) and len(data) > 0
    records = isinstance(data, Mapping) or (listed and isinstance(data[0], Mapping))
    array = not is_frame(data) and (hasattr(data, "__array__") or (listed and not records))
    if not is_frame(data) and not (alone and (records or array)):
        return None
    if array:
        shape = np.shape(data[0]) if listed else np.shape(data)[1:]
        width = int(np.prod(shape))
        if len(shape) > 1 or (width >= NARROWEST_EMBEDDING and width != len(names or ())):
            return None
        if listed and isinstance(data[0], str | Path):
            return None
    import pandas as pd

    from layerwatch.inputs.cells import Frame

    if array and not isinstance(data, pd.Series):
        values = data.detach().cpu().double() if torch.is_tensor(data) else data
        own = names if width == len(names or ()) else [f"column {at}" for at in range(width)]
        cells = pd.DataFrame(np.asarray(values).reshape(-1, width), columns=own)
        return Frame(cells.infer_objects(), own)
    if isinstance(data, Mapping) and not all(map(np.ndim, data.values())):
        data = [data]
    elif isinstance(data, Mapping):
        data = {key: list(one) if np.ndim(one) > 1 else one for key, one in data.items()}
    return Frame(pd.DataFrame(data))


def column_or_values(frame: Frame | None, given: Any, what: str) -> Any:
    """A string names a column of the table."""
    if not isinstance(given, str):
        return given
    if frame is None:
        raise InputError(f"{what}={given!r} names a column, but the data is no table.")
    return frame[given].to_numpy()


def window_table(network: Network, fitted: FittedDetector, data: Any) -> TableRows | None:
    """The rows of a window that is a table, read as the reference's were."""
    layout, usual = fitted.layout, fitted.preparation and fitted.preparation.columns
    names = [column.name for column in layout.columns] if layout else None
    if (frame := as_frame(data, network, names)) is None:
        return None
    from layerwatch.detectors.table_layouts import window_rows

    if fitted.preparation and (layout is None or layout.by_place):
        fitted.preparation.require_order(frame.names)
    return window_rows(frame, network, fitted.form, layout, usual or None)


def one_batch(network: Network, fitted: FittedDetector, data: Any) -> Any:
    """What a monitor runs the network on."""
    if (rows := window_table(network, fitted, data)) is not None:
        arrays = {key: one for key, one in rows.inputs(rows.frame).items() if key != ROW}
    elif network.name is None:
        arrays = {PLAIN: data if torch.is_tensor(data) else np.asarray(data)}
    else:
        return data
    tensors = {key: x if torch.is_tensor(x) else torch.tensor(x) for key, x in arrays.items()}
    inputs = network.place(Batch(tensors, torch.empty(0)))
    return inputs.get(PLAIN, inputs)


def file_names(data: Any) -> list[str] | None:
    """What to call examples that were given as files."""
    if isinstance(data, Path) and data.is_dir():
        return [path.relative_to(data).as_posix() for path in media_paths(data)]
    are_files = isinstance(data, list | tuple) and all(isinstance(one, Path) for one in data)
    if not are_files or not data:
        return None
    folder = os.path.commonpath([path.absolute().parent for path in data])
    return [path.absolute().relative_to(folder).as_posix() for path in data]


def with_new_labels(fitted: FittedDetector, rows: TableRows) -> FittedDetector:
    """A detector that can name the new categories of these rows."""
    return replace(fitted, profile=fitted.profile and fitted.profile.with_labels(rows.new_labels()))


def in_own_terms(result: Result, rows: TableRows) -> Result:
    """With the table's ids and its whole rows."""
    named = [change.name for change in result.clear_changes]
    return replace(
        result,
        suspect_names=rows.names(result.suspects) or result.suspect_names,
        previews=rows.previews(result.suspects, named) or result.previews,
    )
