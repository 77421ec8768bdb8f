"""Turn pictures, sounds and their files into a model's inputs, and measure them on the way."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from layerwatch.errors import InputError
from layerwatch.files.audio import Clip, is_audio, read_clip
from layerwatch.files.images import Picture, picture_of, read_picture, unit_images
from layerwatch.files.preparation import Preparation
from layerwatch.inputs.batch import PICTURE, PLAIN, SOUND
from layerwatch.inputs.signal import sound_properties


def own_part(processor: Any) -> Any:
    """A Hugging Face processor may hold a tokenizer too, which serves the model's output."""
    parts = (getattr(processor, name, None) for name in ("image_processor", "feature_extractor"))
    return next(filter(None, parts), processor)


def is_raw(example: Any, processor: Any) -> bool:
    """Whether an example is yet to be prepared. Tensors, and dicts of them, are ready."""
    if isinstance(example, Mapping):
        return "sampling_rate" in example
    if processor is None:
        return isinstance(example, Path | Clip | Picture)
    return isinstance(example, Path | Clip | Picture | str | Image.Image | np.ndarray)


def media_inputs(example: Any, processor: Any, rate: int | None = None) -> dict[str, Any]:
    """One example's inputs. Without a processor, sound is resampled to `rate`."""
    processor = own_part(processor)
    rate = getattr(processor, "sampling_rate", rate)
    if isinstance(example, str | Path):
        if not (path := Path(example)).is_file():
            raise InputError(f"There is no file {str(example)[:200]!r}.")
        example = read_clip(path) if is_audio(path) else read_picture(path, processor is not None)
    elif isinstance(example, Mapping):
        samples = example["array" if "array" in example else "raw"]
        example = Clip(np.asarray(samples, np.float32), int(example["sampling_rate"]))
    elif isinstance(example, Image.Image):
        example = picture_of(example)
    elif isinstance(example, np.ndarray) and rate:
        example = Clip(example.astype(np.float32), rate)
    if isinstance(example, Clip):
        if example.samples.ndim != 1:
            raise InputError(f"A clip needs one channel, not the shape {example.samples.shape}.")
        inputs = _processed(example.at_rate(rate), processor, sampling_rate=rate)
        return inputs | {SOUND: sound_properties(torch.tensor(example.samples), example.rate)}
    if not isinstance(example, Picture):
        return _processed(example, processor)
    pixels: Any = example.pixels
    if isinstance(pixels, np.ndarray):
        unit = unit_images(pixels[None], Preparation(channels=3 if processor else None))[0]
        rounded = (255 * unit.clamp(0, 1)).round().byte().permute(1, 2, 0)
        pixels = Image.fromarray(rounded.numpy()) if processor else unit
    sides = torch.tensor([example.width, example.height], dtype=torch.float32)
    return _processed(pixels, None if torch.is_tensor(pixels) else processor) | {PICTURE: sides}


def _processed(example: Any, processor: Any, **of_sound: Any) -> dict[str, Any]:
    if hasattr(processor, "model_input_names"):
        batch = processor(example, return_tensors="pt", **of_sound)
        return {key: batch[key][0] for key in processor.model_input_names if key in batch}
    inputs = example if processor is None else processor(example)
    return dict(inputs) if isinstance(inputs, Mapping) else {PLAIN: inputs}
