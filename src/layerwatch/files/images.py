"""Read folders and arrays of images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from natsort import natsorted
from PIL import Image, ImageOps
from torch.nn import functional

from layerwatch.errors import FileError, InputError
from layerwatch.files.preparation import Preparation

_SUFFIXES = {
    ".bmp",
    ".gif",
    ".jpeg",
    ".jpg",
    ".jfif",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
}


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def image_paths(folder: Path) -> list[Path]:
    """The images at any depth, in order of name with 2 before 10, without hidden files."""
    paths = [
        path
        for path in natsorted(sorted(folder.rglob("*")), lambda path: path.parts)
        if is_image(path)
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    if not paths:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(_SUFFIXES))}).")
    return paths


def read_image(path: Path) -> np.ndarray:
    """Upright pixels of shape (H, W, 1 or 3), in 8 or 16 bits. Transparency shows white."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):
                return np.asarray(image).clip(0, 2**16 - 1).astype(np.uint16)[..., None]
            if image.mode == "F":
                return np.asarray(image)[..., None]
            mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            return np.atleast_3d(np.asarray(image.convert(mode)))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise FileError(path, f"cannot be read as an image: {error}") from error


def holds_images(array: np.ndarray) -> bool:
    """Whole-number pixels are images to prepare; other arrays are ready for the model."""
    return array.dtype == np.uint8 and array.ndim in (3, 4)


def unit_images(pixels: np.ndarray, preparation: Preparation) -> torch.Tensor:
    """(N, H, W), (N, H, W, C) or (N, C, H, W) pixels as (N, C, H, W) floats from 0 to 1."""
    top = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    images = torch.from_numpy(pixels.astype(np.float32)) / top
    if images.ndim == 3:
        images = images[:, None]
    elif images.shape[3] <= 4:
        images = images.permute(0, 3, 1, 2)
    if preparation.channels == 1 and images.shape[1] > 1:
        # Written around green, so that a grey image saved in colour keeps its exact values.
        red, green, blue = images[:, :3].split(1, 1)
        images = green + 0.299 * (red - green) + 0.114 * (blue - green)
    elif preparation.channels == 3:
        images = images[:, :3].expand(-1, 3, -1, -1)
    return images if preparation.size is None else _scale_and_crop(images, preparation.size)


def _scale_and_crop(images: torch.Tensor, size: int) -> torch.Tensor:
    height, width = images.shape[2:]
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    square = images[..., top : top + side, left : left + side]
    if side == size:
        return square
    return functional.interpolate(square, (size, size), mode="bilinear", antialias=True)


class ImageFiles:
    """Prepared images, read one at a time."""

    def __init__(self, paths: Sequence[Path], preparation: Preparation) -> None:
        self._paths, self._preparation = paths, preparation

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, row: int) -> torch.Tensor:
        images = unit_images(read_image(self._paths[row])[None], self._preparation)
        return self._preparation.normalize(images[0])
