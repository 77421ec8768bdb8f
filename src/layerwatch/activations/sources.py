"""Turn whatever holds a user's examples into a stream of tensors."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch.utils import data as torch_data

from layerwatch.activations.text import TextEncoder
from layerwatch.errors import InputError
from layerwatch.inputs.batch import PLAIN, Batch

_LABEL_KEYS = {"label", "labels"}
_SLICE_VALUES = 2**22
_TEXTS_AT_ONCE = 256

# `collated` has examples along axis 0; `as_model_takes` along axis 1 for a time-first model.
Stacking = Literal["example", "collated", "as_model_takes", "pieces"]


@dataclass(frozen=True)
class Item:
    """One thing that a container yielded. Its arrays may still lie on disk."""

    arrays: Mapping[str, Any]
    stacking: Stacking
    texts: list[str] | None = None


def read_items(data: Any, encoder: TextEncoder | None) -> Iterator[Item]:
    """Go through `data` once, dropping labels and tokenizing text."""
    for is_text, run in itertools.groupby(_contents(data), lambda item: isinstance(item, str)):
        if not is_text:
            yield from run
        elif encoder is None:
            raise InputError(
                "The data is text: pass Detector(model, tokenizer=...). "
                "Files are read by the commands `layerwatch fit` and `check`."
            )
        else:
            while texts := list(itertools.islice(run, _TEXTS_AT_ONCE)):
                for text, (arrays, in_pieces) in zip(texts, encoder(texts), strict=True):
                    yield Item(arrays, "pieces" if in_pieces else "collated", [text])


def _contents(data: Any) -> Iterator[Any]:
    elements, stacking = _elements(data)
    for element in (_without_label(element, stacking) for element in elements):
        if isinstance(element, str):
            yield element
        elif isinstance(element, list | tuple) and element and isinstance(element[0], str):
            yield from element
        else:
            fields = element if isinstance(element, Mapping) else {PLAIN: element}
            arrays = {key: _array(value) for key, value in fields.items() if key not in _LABEL_KEYS}
            # Nobody lists videos, but many list batches of images.
            listed_batch = isinstance(data, list) and all(a.ndim == 4 for a in arrays.values())
            yield Item(arrays, "collated" if listed_batch else stacking)


def _without_label(element: Any, stacking: Stacking) -> Any:
    """Take the input from (input, label), but leave a list of numbers or of texts whole."""
    if not isinstance(element, list | tuple) or not element:
        return element
    first = element[0]
    if isinstance(first, str):
        return first if stacking == "example" or not isinstance(element[-1], str) else element
    nested_numbers = isinstance(element, list) and isinstance(first, list) and stacking == "example"
    return element if np.isscalar(first) or nested_numbers else first


def _elements(data: Any) -> tuple[Iterable[Any], Stacking]:
    if isinstance(data, torch_data.TensorDataset):
        return [data.tensors[0]], "collated"
    if isinstance(data, torch_data.DataLoader):
        if data.batch_sampler is None:
            return data, "as_model_takes"
        collated = data.collate_fn is torch_data.default_collate
        return _in_order(data), "collated" if collated else "as_model_takes"
    if isinstance(data, str | torch.Tensor | Mapping):
        return [data], "as_model_takes"
    if hasattr(data, "__array__"):
        array = _frame_values(data) if _is_frame(data) else np.asarray(data)
        is_text = array.ndim == 1 and array.dtype.kind in "OUT"
        return (array.tolist(), "example") if is_text else ([array], "as_model_takes")
    if isinstance(data, torch_data.IterableDataset | Sequence):
        return data, "example"
    if hasattr(data, "__getitem__") and hasattr(data, "__len__"):
        return (data[index] for index in range(len(data))), "example"
    if isinstance(data, Iterable):
        return data, "as_model_takes"
    raise InputError(
        f"Cannot read examples from a {type(data).__name__}. Pass a tensor, an array, "
        "a dict of tensors, a Dataset, a DataLoader or a list."
    )


def _is_frame(data: Any) -> bool:
    """Told without importing pandas, which would slow every start."""
    return hasattr(data, "iloc") and data.ndim == 2


def _frame_values(frame: Any) -> np.ndarray:
    """Booleans beside floats, and pandas's nullable types, would otherwise become objects."""
    for name, kind in frame.dtypes.items():
        if kind.kind not in "biuf":
            raise InputError(f"The column {name!r} holds {kind} values, and not numbers.")
    values = frame.to_numpy()
    return np.asarray(frame.to_numpy(float, na_value=np.nan) if values.dtype == object else values)


def column_names(data: Any) -> list[str] | None:
    named = _is_frame(data) and all(isinstance(name, str) for name in data)
    return list(data) if named else None


def _in_order(loader: torch_data.DataLoader[Any]) -> Iterable[Any]:
    """Undo `shuffle=True`, so that scores and groups line up with the data set's rows."""
    sampler = loader.sampler
    if type(sampler) is not torch_data.RandomSampler or len(sampler) != len(sampler.data_source):
        return loader
    return torch_data.DataLoader(
        loader.dataset,
        loader.batch_size,
        num_workers=loader.num_workers,
        collate_fn=loader.collate_fn,
        worker_init_fn=loader.worker_init_fn,
    )


def _array(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach()
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"Examples must hold numbers, but a {type(value).__name__} of {array.dtype} does not."
        )
    return array


def to_batches(
    items: Iterable[Item], time_first: bool, ranks: Mapping[str, int] | None = None
) -> Iterator[Batch]:
    """Put examples along axis 0, and number them.

    `ranks` gives one example's number of axes, which tells an example from a batch.
    """
    row = 0
    for item in items:
        arrays = _example_first(item, time_first, ranks)
        counts = {len(array) for array in arrays.values()}
        if len(counts) != 1:
            shapes = {key: tuple(array.shape) for key, array in item.arrays.items()}
            raise InputError(f"The inputs must hold equally many examples, not {shapes}.")
        count = counts.pop()
        if item.stacking == "pieces":
            yield Batch(dict(arrays), torch.tensor([row]), texts=item.texts)
            row += 1
            continue
        values = sum(int(np.prod(array.shape[1:])) for array in arrays.values())
        step = max(1, _SLICE_VALUES // max(1, values))
        for start in range(0, count, step):
            tensors = {key: _tensor(array[start : start + step]) for key, array in arrays.items()}
            rows = torch.arange(row + start, row + min(count, start + step))
            yield Batch(tensors, rows, texts=item.texts)
        row += count


def _example_first(item: Item, time_first: bool, ranks: Mapping[str, int] | None) -> dict[str, Any]:
    arrays = dict(sorted(item.arrays.items()))
    single = item.stacking == "example" or all(array.ndim == 0 for array in arrays.values())
    if ranks is not None and ranks.keys() == arrays.keys():
        extra_axes = {array.ndim - ranks[key] for key, array in arrays.items()}
        single = extra_axes == {0} if extra_axes in ({0}, {1}) else single
    if single:
        return {key: array[None] for key, array in arrays.items()}
    if time_first and item.stacking == "as_model_takes":
        return {key: a.swapaxes(0, 1) if a.ndim > 1 else a for key, a in arrays.items()}
    return arrays


def _tensor(array: Any) -> torch.Tensor:
    if isinstance(array, torch.Tensor):
        return array.cpu()
    return torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))
