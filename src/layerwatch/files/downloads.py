"""Where public data sets come from: the user's folder, or their publishers."""

import http.client
import os
import urllib.request
from pathlib import Path

from layerwatch.errors import InputError
from layerwatch.files.atomic import write_atomically


def data_folder(name: str) -> Path | None:
    """A folder in LAYERWATCH_DATA, or None if that is not set."""
    root = os.environ.get("LAYERWATCH_DATA")
    if root and not (Path(root) / name).is_dir():
        raise InputError(f"LAYERWATCH_DATA is {root}, which has no folder {name}.")
    return Path(root) / name if root else None


def download(url: str, folder: Path) -> Path:
    """Fetch a file once. An interrupted download leaves nothing behind."""
    path = folder / url.rpartition("/")[2]
    if not path.exists():
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                content = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise InputError(
                f"Cannot download {url}: {error!r}. Try again, or put the file in {folder}."
            ) from error
        write_atomically(path, content)
    return path
