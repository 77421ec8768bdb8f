"""Read folders and arrays of images."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.nn import functional

from layerwatch.errors import FileError, InputError
from layerwatch.files.folders import files_in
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
# A larger photo is reduced as it is read, or refused if it would reach the model at its own size.
_MOST_PIXELS, _REDUCED_PIXELS = 26_000_000, 4_000_000


class Picture(NamedTuple):
    """An image's `pixels`, and the `width` and `height` that its file has."""

    pixels: np.ndarray | torch.Tensor
    width: int
    height: int


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def image_paths(folder: Path) -> list[Path]:
    """The images at any depth, in order of name with 2 before 10, without hidden files."""
    if not (paths := files_in(folder, is_image)):
        raise InputError(f"{folder} holds no images ({', '.join(sorted(_SUFFIXES))}).")
    return paths


def read_picture(path: Path, scaled: bool = True) -> Picture:
    """Upright pixels of shape (H, W, 1 or 3). Only a photo that will be `scaled` may be huge."""
    try:
        quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
        with quiet, Image.open(path) as file:
            if math.prod(file.size) > _MOST_PIXELS and not scaled:
                cause = f"has over {_MOST_PIXELS:,} pixels. Give a size to scale it to."
                raise FileError(path, cause)
            return picture_of(file)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        if isinstance(error, FileError):
            raise
        raise FileError(path, f"cannot be read as an image: {error}") from error


def picture_of(image: Image.Image) -> Picture:
    """In 8 or 16 bits, or as floats. Transparency shows white."""
    if math.prod(sides := image.size) > _MOST_PIXELS:
        factor = math.sqrt(math.prod(sides) / _REDUCED_PIXELS)
        smaller = max(1, round(sides[0] / factor)), max(1, round(sides[1] / factor))
        image.draft(None, smaller)  # A JPEG is then never decoded whole.
        image = image.resize(smaller, Image.Resampling.BOX)
    turned = ImageOps.exif_transpose(image)
    return Picture(_pixels(turned), *(sides if turned.size == image.size else sides[::-1]))


def _pixels(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):
        levels = np.asarray(image)[..., None]
        if levels.min() < -(2**15) or levels.max() >= 2**16:
            raise ValueError("its levels need more than 16 bits. Save it as floats from 0 to 1.")
        # Signed levels keep their sign, on the scale of unsigned ones.
        return levels.astype(np.uint16) if levels.min() >= 0 else levels.astype("f4") / 65535
    if image.mode == "F":
        return np.asarray(image)[..., None]
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image.convert(mode)))


def read_image(path: Path, scaled: bool = True) -> np.ndarray:
    """For an image that is kept in 8 bits, which hold no levels outside the usual range."""
    pixels = np.asarray(read_picture(path, scaled).pixels)
    if pixels.dtype.kind == "f" and not 0 <= pixels.min() <= pixels.max() <= 1:
        raise FileError(path, "has negative levels, or levels above white. Rescale it first.")
    return pixels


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
        self.paths, self._preparation = paths, preparation

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> torch.Tensor:
        return torch.as_tensor(self.picture(row).pixels)

    def picture(self, row: int) -> Picture:
        """The prepared image, with its file's size."""
        found = read_picture(self.paths[row], self._preparation.size is not None)
        images = unit_images(np.asarray(found.pixels)[None], self._preparation)
        return found._replace(pixels=self._preparation.normalize(images[0]))
