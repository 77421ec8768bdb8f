"""Turn the labels that users give into a model's class numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from natsort import natsorted
from torch import nn

from layerwatch.errors import InputError, RowError


def class_names(model: nn.Module, given: Sequence[str] | None, count: int) -> list[str] | None:
    """The names of so many outputs: the user's, or those in a Hugging Face configuration."""
    if given is not None:
        if (
            isinstance(given, str)
            or len({_key(name) for name in given}) != count
            or len(given) != count
        ):
            raise InputError(
                f"classes must list {count} different names, one for each of the model's."
            )
        return [str(name) for name in given]
    stated = getattr(getattr(model, "config", None), "id2label", None) or {}
    names = {int(number): str(name) for number, name in stated.items()}
    return [names[at] for at in range(count)] if names.keys() == set(range(count)) else None


def class_numbers(
    labels: Any, classes: int, model: nn.Module, names: Sequence[str] | None = None
) -> torch.Tensor:
    """Each example's class, from numbers, one-hot rows, or `names` or those of the model."""
    values = _one_each(labels, classes)
    if _are_names(values):
        if (declared := _declared(values, classes, model, names)) is None:
            raise InputError(
                f"The labels are names, such as {str(values[0])!r}, which the model does not "
                f"declare. Give each label as its class's number, from 0 to {classes - 1}."
            )
        values = declared
    numbers = values.astype(float)
    if len(odd := np.flatnonzero(~np.isin(numbers, np.arange(classes)))):
        value = numbers[odd[0]]
        hint = " A regression has no classes." if value % 1 > 0 else ""
        cause = f"has the label {value:g}, but the model's classes run from 0 to {classes - 1}."
        raise RowError(odd[0], cause + hint)
    return torch.from_numpy(numbers.astype(np.int64))


def numberings(
    labels: Any, classes: int, model: nn.Module, given: Sequence[str] | None = None
) -> list[torch.Tensor]:
    """The ways in which the model may number the labels, for its answers to choose among.

    Names may be its own, be the numbers themselves, or have been numbered in order of name.
    """
    values = _one_each(labels, classes)
    if not _are_names(values) or _declared(values, classes, model, given) is not None:
        return [class_numbers(values, classes, model, given)]
    names, codes = np.unique(values.astype(str), return_inverse=True)
    orders = []
    if all(name.isdecimal() and int(name) < classes for name in names):
        orders.append(names.astype(int))
    if 1 < len(names) <= classes:
        place = {name: at for at, name in enumerate(natsorted(names))}
        orders += [np.array([place[name] for name in names]), np.arange(len(names))]
    if not orders:
        raise InputError(
            f"The labels have {len(names)} names, such as {str(names[0])!r}, but the model has "
            f"{classes} classes. Give each label as its class's number, counted from 0."
        )
    return [torch.from_numpy(order[codes]).long() for order in orders]


def label_marks(
    labels: Any, count: int, model: nn.Module, given: Sequence[str] | None
) -> torch.Tensor:
    """For a multi-label model: from rows of 0 and 1, or from each example's list of labels."""
    if not _are_lists(labels):
        values = _array(labels)
        if values.shape[1:] != (count,) or not np.isin(values, (0, 1)).all():
            raise InputError(
                f"The model gives {count} labels at once, so each example needs a row of {count} "
                f"zeros and ones, or a list of its labels. These have the shape {values.shape}."
            )
        return torch.from_numpy(values.astype(np.float32))
    lists = [list(one) for one in labels]
    rows = torch.arange(len(lists)).repeat_interleave(torch.tensor([len(one) for one in lists]))
    try:
        columns = numberings([name for one in lists for name in one], count, model, given)[0]
    except RowError as error:
        raise RowError(rows[error.row], error.cause) from None
    return torch.zeros(len(lists), count).index_put_((rows, columns), torch.ones(()))


def target_values(labels: Any, count: int) -> torch.Tensor:
    """For a regression: one row of so many numbers for each example."""
    values = _array(labels)
    if values.dtype.kind not in "biuf" or values.size != len(values) * count:
        raise InputError(
            f"The model is a regression, so each example needs {count} target numbers. "
            f"These are {values.dtype} values of the shape {values.shape}."
        )
    rows = torch.from_numpy(values.astype(np.float32)).reshape(-1, count)
    if len(odd := (~rows.isfinite()).any(1).nonzero()):
        raise RowError(odd[0], "has a target that is NaN or infinity.")
    return rows


def implied_output(labels: Any) -> tuple[str, int | None]:
    """Whether labels are `classes`, `multi_label` marks or `regression` targets, and how many."""
    if _are_lists(labels):
        return "multi_label" if any(len(one) != 1 for one in labels) else "classes", None
    if (values := _array(labels)).dtype.kind not in "biuf" or not values.size:
        return "classes", None
    rows = values.reshape(len(values), -1)
    if rows.shape[1] == 1:
        known = np.unique(rows[np.isfinite(rows)])
        return "regression" if len(known) > 3 or (known % 1).any() else "classes", 1
    if (rows >= 0).all() and (abs(rows.sum(1) - 1) <= 0.01).all():
        return "classes", None
    return "multi_label" if np.isin(rows, (0, 1)).all() else "regression", rows.shape[1]


def _are_lists(labels: Any) -> bool:
    """Lists of labels, and not the rows of a matrix of numbers."""
    if getattr(labels, "ndim", 1) != 1 or torch.is_tensor(labels):
        return False
    if not all(isinstance(one, list | tuple | set | frozenset | np.ndarray) for one in labels):
        return False
    ragged = len({len(one) for one in labels}) > 1
    return ragged or any(
        isinstance(x, str) or isinstance(one, set | frozenset) for one in labels for x in one
    )


def _array(labels: Any) -> np.ndarray:
    if torch.is_tensor(labels):
        return np.asarray(labels.detach().cpu().double())
    if not _are_lists(labels):
        return np.asarray(labels)
    if any(len(one) != 1 for one in labels):
        raise InputError(
            "The model chooses one class, but some examples have several labels or none."
        )
    return np.array([next(iter(one)) for one in labels])


def _one_each(labels: Any, classes: int) -> np.ndarray:
    values = _array(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim == 1:
        for row, value in enumerate(values.tolist() if values.dtype == object else ()):
            if not isinstance(value, str | int | float | np.generic) or value != value:
                raise RowError(row, f"has no label, but {value!r}.")
        return values
    if values.shape[1:] != (classes,) or values.dtype.kind not in "biuf":
        raise InputError(
            f"There must be one label for each example, not the shape {values.shape}. "
            f"The model has {classes} classes."
        )
    if len(odd := np.flatnonzero((abs(values.sum(1) - 1) > 0.01) | (values < 0).any(1))):
        raise InputError(
            f"The labels in row {odd[0]} do not mark exactly one class. "
            'If the model gives several labels at once, say so with output="multi_label".'
        )
    return np.asarray(values.argmax(1))


def _are_names(values: np.ndarray) -> bool:
    return values.dtype.kind not in "biuf" and any(isinstance(one, str) for one in values.tolist())


def _key(name: Any) -> str:
    return str(name).strip().casefold()


def _declared(
    labels: np.ndarray, classes: int, model: nn.Module, given: Sequence[str] | None
) -> np.ndarray | None:
    """The labels' numbers, if the names of the classes include them all."""
    known = {_key(name): at for at, name in enumerate(class_names(model, given, classes) or ())}
    odd = [row for row, label in enumerate(labels) if _key(label) not in known]
    if odd and given is not None:
        raise RowError(
            odd[0], f"has the label {str(labels[odd[0]])!r}, which classes does not list."
        )
    return None if odd or len(known) < classes else np.array([known[_key(one)] for one in labels])
