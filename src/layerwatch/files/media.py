"""Tell a folder of images from one of sounds."""

from pathlib import Path

from layerwatch.errors import InputError
from layerwatch.files.audio import is_audio
from layerwatch.files.folders import files_in
from layerwatch.files.images import is_image


def media_paths(folder: Path) -> list[Path]:
    """A folder's images, or its sounds if those are more."""
    paths = files_in(folder, lambda path: is_image(path) or is_audio(path))
    sounds = [path for path in paths if is_audio(path)]
    if not paths:
        raise InputError(f"{folder} holds no images and no sound files.")
    return sounds if 2 * len(sounds) >= len(paths) else [one for one in paths if is_image(one)]
