"""Turn the labels that users give into a model's class numbers."""

from typing import Any

import numpy as np
import torch
from natsort import natsorted
from torch import nn

from layerwatch.errors import InputError, RowError


def class_numbers(labels: Any, classes: int, model: nn.Module) -> torch.Tensor:
    """Each example's class, from numbers, one-hot rows, or names that the model declares."""
    values = _one_each(labels, classes)
    if _are_names(values):
        if (declared := _declared(values, model)) is None:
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


def numberings(labels: Any, classes: int, model: nn.Module) -> list[torch.Tensor]:
    """The ways in which the model may number the labels, for its answers to choose among.

    Names may be its own, be the numbers themselves, or have been numbered in order of name.
    """
    values = _one_each(labels, classes)
    if not _are_names(values) or _declared(values, model) is not None:
        return [class_numbers(values, classes, model)]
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


def _one_each(labels: Any, classes: int) -> np.ndarray:
    values = np.asarray(labels.detach().cpu().double() if torch.is_tensor(labels) else labels)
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
            "Several labels or targets at once are not supported."
        )
    if len(odd := np.flatnonzero((abs(values.sum(1) - 1) > 0.01) | (values < 0).any(1))):
        raise InputError(
            f"The labels in row {odd[0]} do not mark exactly one class. "
            "Several labels or targets at once are not supported."
        )
    return np.asarray(values.argmax(1))


def _are_names(values: np.ndarray) -> bool:
    return values.dtype.kind not in "biuf" and any(isinstance(one, str) for one in values.tolist())


def _declared(names: np.ndarray, model: nn.Module) -> np.ndarray | None:
    """The numbers in a Hugging Face model's configuration, if it has every name."""
    stated = getattr(getattr(model, "config", None), "id2label", None) or {}
    known = {str(name).casefold(): int(number) for number, name in stated.items()}
    keys = [str(name).strip().casefold() for name in names]
    complete = len(known) == len(stated) and known.keys() >= set(keys)
    return np.array([known[key] for key in keys]) if complete else None
