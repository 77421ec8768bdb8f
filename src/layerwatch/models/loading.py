"""Build a user's model from its name and weights."""

import importlib
import runpy
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

from layerwatch.activations.devices import choose_device
from layerwatch.activations.wrappers import is_served, unwrap
from layerwatch.errors import InputError, require, unknown, with_settings
from layerwatch.files.preparation import Preparation
from layerwatch.files.torch_files import read_torch_file
from layerwatch.models.fairseq.checkpoint import read_checkpoint
from layerwatch.storage.archive import load_archive


@dataclass(frozen=True)
class LoadedModel:
    """A model, with the preparation, the tokenizer or the processor that its publisher gives."""

    model: nn.Module
    preparation: Preparation = field(default_factory=Preparation)
    tokenizer: Any = None
    processor: Any = None


def load_model(
    name: str, weights: str | Path | None = None, arguments: Mapping[str, Any] | None = None
) -> LoadedModel:
    """`name` is `module:attribute` or `file.py:attribute`, or starts with a hub's prefix."""
    source, _, target = name.partition(":")
    hubs = {
        "torchvision": _from_torchvision,
        "timm": _from_timm,
        "hf": _from_hugging_face,
        "fairseq": _from_fairseq,
    }
    if not target:
        raise InputError(
            f"Cannot tell where the model {name!r} comes from. Write module:attribute, "
            f"file.py:attribute, torchvision:{name}, timm:{name}, hf:{name} "
            f"or fairseq:{name}."
        )
    with torch.random.fork_rng(devices=[]):
        if source in hubs:
            loaded = hubs[source](target, weights is None, dict(arguments or {}))
        else:
            loaded = _from_code(name, dict(arguments or {}))
    if weights is not None:
        _load_weights(loaded.model, Path(weights))
    if loaded.preparation.channels is None:
        channels = _input_channels(loaded.model)
        loaded = replace(loaded, preparation=replace(loaded.preparation, channels=channels))
    loaded.model.eval()
    return loaded


def load_tokenizer(name: str) -> Any:
    return require("transformers", "hub").AutoTokenizer.from_pretrained(
        name, trust_remote_code=False
    )


def open_model(
    model: str | None,
    weights: str | Path | None,
    model_args: dict[str, Any],
    tokenizer: str | None,
    processor: str | None,
    device: str,
) -> LoadedModel | None:
    """From the options of a command; None if they name no model."""
    if model is None:
        if weights or model_args or tokenizer or processor:
            raise InputError("--weights, --model-args, --tokenizer and --processor need --model.")
        return None
    loaded = load_model(model, weights, model_args)
    loaded.model.to(choose_device(device))
    loaded = replace(loaded, processor=find_in_code(processor)) if processor else loaded
    return replace(loaded, tokenizer=load_tokenizer(tokenizer)) if tokenizer else loaded


def find_in_code(name: str) -> Any:
    """What `module:attribute` or `file.py:attribute` names."""
    source, _, attribute = name.rpartition(":")
    is_file = source.lower().endswith(".py")
    # Python itself would look beside a script, and in the working folder for a module.
    sys.path.append(str((Path(source).parent if is_file else Path()).resolve()))
    try:
        names = runpy.run_path(source) if is_file else vars(importlib.import_module(source or name))
    except (ImportError, OSError) as error:
        raise InputError(f"Cannot import {name!r}: {error}") from error
    if attribute not in names:
        raise unknown(f"name in {source}", attribute, (n for n in names if not n.startswith("_")))
    return names[attribute]


def _from_code(name: str, arguments: dict[str, Any]) -> LoadedModel:
    found = find_in_code(name)
    served = found if is_served(found) or not callable(found) else found(**arguments)
    if not is_served(served):
        raise InputError(f"{name} gives a {type(served).__name__}, not a torch.nn.Module.")
    model, tokenizer, processor = unwrap(served)
    return LoadedModel(model, tokenizer=tokenizer, processor=processor)


def _from_torchvision(name: str, pretrained: bool, arguments: dict[str, Any]) -> LoadedModel:
    from torchvision import models

    if name not in models.list_models():
        raise unknown("torchvision model", name, models.list_models())
    published = models.get_model_weights(name).DEFAULT
    model = models.get_model(name, weights=published if pretrained else None, **arguments)
    steps = published.transforms()
    if not hasattr(steps, "mean"):  # A detector scales and normalises its images by itself.
        return LoadedModel(model)
    sides = getattr(steps, "crop_size", None) or steps.resize_size
    return LoadedModel(model, Preparation(sides[0], 3, steps.mean, steps.std))


def _from_timm(name: str, pretrained: bool, arguments: dict[str, Any]) -> LoadedModel:
    model = require("timm", "hub").create_model(name, pretrained=pretrained, **arguments)
    stated = model.pretrained_cfg
    channels, _, size = stated["input_size"]
    return LoadedModel(model, Preparation(size, channels, stated["mean"], stated["std"]))


def _from_hugging_face(name: str, pretrained: bool, arguments: dict[str, Any]) -> LoadedModel:
    library = require("transformers", "hub")
    config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
    # The checkpoint's own class has no freshly drawn weights, which would differ at each load.
    architecture = getattr(library, (config.architectures or ["AutoModel"])[0], library.AutoModel)
    model = architecture.from_pretrained(name, **arguments)
    if model.main_input_name == "input_ids":
        return LoadedModel(model, tokenizer=load_tokenizer(name))
    if model.main_input_name in ("input_features", "input_values"):
        sound = library.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
        return LoadedModel(model, Preparation(sample_rate=sound.sampling_rate), processor=sound)
    if model.main_input_name != "pixel_values":
        return LoadedModel(model)
    steps = library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    sides = getattr(steps, "crop_size", None) or steps.size
    size = sides.get("height") or sides.get("shortest_edge")
    mean, deviation = list(steps.image_mean), list(steps.image_std)
    return LoadedModel(model, Preparation(size, len(mean), mean, deviation))


def _from_fairseq(name: str, pretrained: bool, arguments: dict[str, Any]) -> LoadedModel:
    model, tokenizer = with_settings(partial(read_checkpoint, Path(name)), arguments)
    return LoadedModel(model, tokenizer=tokenizer)


def _input_channels(model: nn.Module) -> int | None:
    first = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    return first.in_channels if first is not None and first.in_channels in (1, 3) else None


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """A state dict from .safetensors, .npz, .lw or a torch file, without running code from it."""
    match path.suffix.lower():
        case ".safetensors":
            state: Any = safetensors.torch.load_file(path)
        case ".npz":
            with np.load(path, allow_pickle=False) as file:
                state = {key: torch.from_numpy(file[key]) for key in file.files}
        case ".lw":
            state = load_archive(path)
        case _:
            state = read_torch_file(path)
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(state, Mapping) and isinstance(state.get(key), Mapping):
            state = state[key]
    if not isinstance(state, Mapping):
        raise InputError(f"{path} holds a {type(state).__name__}, not a state dict.")
    return dict(state)


def _load_weights(model: nn.Module, path: Path) -> None:
    state = read_weights(path)
    for wrapper in ("module.", "_orig_mod."):
        if not any(key.startswith(wrapper) for key in model.state_dict()):
            state = {key.removeprefix(wrapper): value for key, value in state.items()}
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(f"The weights in {path} do not fit the model. {error}") from error
