"""Files on this machine or in a bucket, behind one interface."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec

from layerwatch.errors import require
from layerwatch.files.atomic import write_atomically


def with_home(setting: Any) -> Any:
    """Expand the `~` that begins a path, at any depth of the settings. No shell has seen them."""
    if isinstance(setting, dict):
        return {key: with_home(value) for key, value in setting.items()}
    if isinstance(setting, list):
        return [with_home(value) for value in setting]
    if isinstance(setting, str) and setting.replace(os.sep, "/").partition("/")[0] == "~":
        return str(Path.home()) + setting[1:]
    return setting


def store_root() -> str:
    """Where pipelines and flows keep what they make."""
    return str(with_home(os.environ.get("LAYERWATCH_STORE", "").rstrip("/") or "data"))


@dataclass(frozen=True)
class Stamp:
    """Changes whenever a file is written. `modified` is in seconds since the epoch."""

    size: int
    modified: float
    tag: str = ""


@dataclass(frozen=True)
class Location:
    """A path, or a URL such as s3://bucket/folder."""

    url: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "url", with_home(self.url))

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.url.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.url

    @property
    def is_remote(self) -> bool:
        return "://" in self.url

    @property
    def _system(self) -> Any:
        protocol = self.url.partition("://")[0] if self.is_remote else "file"
        if protocol == "s3":
            require("s3fs", "cluster")
        return fsspec.filesystem(protocol, use_listings_cache=False)

    @property
    def link(self) -> str:
        return self.url if self.is_remote else Path(self.url).resolve().as_uri()

    def exists(self) -> bool:
        return bool(self._system.exists(self.url))

    def read(self) -> bytes:
        if not self.is_remote:
            return Path(self.url).read_bytes()
        return bytes(self._system.cat_file(self.url))

    def read_json(self) -> dict[str, Any]:
        """Empty if there is no such file."""
        return dict(json.loads(self.read())) if self.exists() else {}

    def write(self, content: bytes | str, exclusive: bool = False) -> None:
        """Whole or not at all. With `exclusive`, an existing file raises FileExistsError."""
        if not self.is_remote:
            write_atomically(self.url, content, exclusive)
            return
        data = content.encode() if isinstance(content, str) else content
        try:
            self._system.pipe_file(self.url, data, mode="create" if exclusive else "overwrite")
        except OSError as error:
            if exclusive and self.exists():  # s3fs calls the refusal an invalid argument.
                raise FileExistsError(self.url) from error
            raise

    def delete(self) -> None:
        try:
            self._system.rm_file(self.url)
        except FileNotFoundError:
            return

    def files(self) -> dict[str, Stamp]:
        """Every file at or below here, by its name from here, without hidden ones."""
        system = self._system
        root = system._strip_protocol(self.url)
        found = {
            name.removeprefix(root).lstrip("/"): _stamp(facts)
            for name, facts in system.find(self.url, detail=True).items()
        }
        return {name: found[name] for name in sorted(found) if "/." not in f"/{name}"}

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        if not self.is_remote:
            yield Path(self.url)
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / self.url.rpartition("/")[2]
            self._system.get_file(self.url, str(path))
            yield path


def _stamp(facts: dict[str, Any]) -> Stamp:
    modified = facts["mtime"] if "mtime" in facts else facts["LastModified"].timestamp()
    return Stamp(facts["size"], modified, facts.get("ETag", ""))
