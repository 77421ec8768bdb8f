"""Turn whatever holds a user's examples into a stream of tensors."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils import data as torch_data

from layerwatch.activations.arguments import LABEL_KEYS, unpacked
from layerwatch.activations.media import is_raw, media_inputs
from layerwatch.activations.network import Network
from layerwatch.errors import InputError
from layerwatch.files.audio import AudioFiles, Clip
from layerwatch.files.images import ImageFiles, Picture
from layerwatch.files.media import media_paths
from layerwatch.inputs.batch import PLAIN, Batch

_SLICE_VALUES = 2**22
_TEXTS_AT_ONCE = 256
_KEPT_CHARACTERS = 100_000
_AS_ARRAY = "__array__", "__array_interface__"

# `collated` has examples along axis 0; `as_model_takes` along axis 1 for a time-first model.
Stacking = Literal["example", "collated", "as_model_takes", "pieces"]


@dataclass(frozen=True)
class Item:
    """One thing that a container yielded. Its arrays may still lie on disk."""

    arrays: Mapping[str, Any]
    stacking: Stacking
    texts: list[str] | None = None


def read_items(data: Any, network: Network) -> Iterator[Item]:
    """Go through `data` once, dropping labels, tokenizing text and opening files."""
    contents = _contents(data, network)
    for is_text, run in itertools.groupby(contents, lambda item: isinstance(item, str)):
        if not is_text:
            yield from run
        elif (encoder := network.encoder) is None:
            raise InputError(
                "The data is text: pass Detector(model, tokenizer=...), or embeddings. For files, "
                "pass pathlib.Path objects, or use the commands `layerwatch fit` and `check`."
            )
        else:
            while texts := list(itertools.islice(run, _TEXTS_AT_ONCE)):
                for text, (arrays, in_pieces) in zip(texts, encoder(texts), strict=True):
                    stacking: Stacking = "pieces" if in_pieces else "collated"
                    yield Item(arrays, stacking, [text[:_KEPT_CHARACTERS]])


def _contents(data: Any, network: Network) -> Iterator[Any]:
    elements, stacking = _elements(data, network)
    rate = data.rate if isinstance(data, AudioFiles) else None
    for element, own in (pair for one in elements for pair in _inputs(one, stacking, network)):
        if is_raw(element, network.processor) and (own == "example" or np.ndim(element) < 2):
            inputs = media_inputs(element, network.processor, rate)
            yield Item({key: _array(value) for key, value in inputs.items()}, "example")
        elif isinstance(element, str | Item):
            yield element
        elif isinstance(element, PackedSequence):
            yield Item({key: x.detach() for key, x in unpacked(element).items()}, "collated")
        else:
            fields = element if isinstance(element, Mapping) else {PLAIN: element}
            arrays = {key: _array(value) for key, value in fields.items() if key not in LABEL_KEYS}
            # Nobody lists videos, but many list batches of images.
            listed_batch = isinstance(data, list) and all(a.ndim == 4 for a in arrays.values())
            yield Item(arrays, "collated" if listed_batch else own)


def _inputs(element: Any, stacking: Stacking, network: Network) -> Iterator[tuple[Any, Stacking]]:
    """Drop the label of (inputs, label), and take a list of examples apart."""
    if not _is_listing(element) or (np.isscalar(first := element[0]) and not _is_path(first)):
        yield element, stacking
    elif _lists_examples(element, stacking, network):
        for example in element:
            yield from _inputs(example, "example", network)
    elif not _is_listing(first):
        yield network.arguments.without_label(element), stacking
    elif stacking == "example" and all(isinstance(one, list) for one in (element, *element)):
        yield element, stacking  # Nested lists of numbers.
    elif _is_path(first[0]) or _lists_examples(first, stacking, network, nested=True):
        yield from ((example, "example") for example in first)
    else:
        yield (first if np.isscalar(first[0]) else network.arguments.name(first)), stacking


def _is_listing(element: Any) -> bool:
    whole = isinstance(element, PackedSequence | Clip | Picture)
    return isinstance(element, list | tuple) and len(element) > 0 and not whole


def _is_path(element: Any) -> bool:
    """Or a text, which is as much one example."""
    return isinstance(element, str | Path)


def _lists_examples(
    element: Sequence[Any], stacking: Stacking, network: Network, nested: bool = False
) -> bool:
    """Whether these are the examples of a batch, and not the parts of (inputs, label)."""
    if _is_path(element[0]):
        return stacking != "example" and _is_path(element[-1])
    images = [one[0] if _is_listing(one) else one for one in element]
    if not all(torch.is_tensor(one) and one.ndim == 3 for one in images):
        return False
    if network.family.takes_lists:
        return True
    # Only a collate function of the user's own can list the examples.
    listed = stacking == "as_model_takes" and network.arguments.required == 1
    return listed and len({len(one) for one in images}) == 1 and (nested or len(element) > 3)


def _elements(data: Any, network: Network) -> tuple[Iterable[Any], Stacking]:
    if isinstance(data, torch_data.TensorDataset):
        return [data.tensors], "collated"
    if isinstance(data, ImageFiles):
        return map(data.picture, range(len(data))), "example"
    if isinstance(data, Path) and data.is_dir():
        return media_paths(data), "example"
    if isinstance(data, Path | PackedSequence | Item):
        return [data], "example"
    if isinstance(data, tuple) and 1 < len(data) == network.arguments.required:
        return [data], "as_model_takes"
    if isinstance(data, torch_data.DataLoader):
        if data.batch_sampler is None:
            return data, "as_model_takes"
        collated = data.collate_fn is torch_data.default_collate
        return _in_order(data), "collated" if collated else "as_model_takes"
    if isinstance(data, str | torch.Tensor | Mapping):
        return [data], "as_model_takes"
    if hasattr(data, "__array__"):
        array = _frame_values(data) if is_frame(data) else np.asarray(data)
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


def is_frame(data: Any) -> bool:
    """Told without importing pandas, which would slow every start."""
    return hasattr(data, "iloc") and data.ndim == 2


def _frame_values(frame: Any) -> np.ndarray:
    """Booleans beside floats, and pandas's nullable types, would otherwise become objects."""
    for name, kind in frame.dtypes.items():
        if kind.kind not in "biuf":
            raise InputError(f"The column {name!r} holds {kind} values, and not numbers.")
    values = frame.to_numpy()
    return np.asarray(frame.to_numpy(float, na_value=np.nan) if values.dtype == object else values)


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
    if isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
        return value.detach()
    plain = isinstance(value, list | tuple | str | bytes | int | float | None)
    if torch.is_tensor(value) or not (plain or any(hasattr(value, one) for one in _AS_ARRAY)):
        name = "sparse or nested tensor" if torch.is_tensor(value) else type(value).__name__
        raise InputError(
            f"Cannot read an example of the type {name}. Pass tensors, arrays or dicts of them, "
            "with forward= to build the model's own input from those."
        )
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
            yield Batch(tensors, rows, texts=item.texts and item.texts[start : start + step])
        row += count


def _example_first(item: Item, time_first: bool, ranks: Mapping[str, int] | None) -> dict[str, Any]:
    arrays = dict(sorted(item.arrays.items()))
    single = item.stacking == "example" or all(array.ndim == 0 for array in arrays.values())
    if ranks is not None and ranks.keys() <= arrays.keys():
        extra_axes = {arrays[key].ndim - rank for key, rank in ranks.items()}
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
