"""Read the files that users deliver, which may be half-written or unreadable."""

import hashlib
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from natsort import natsorted

from layerwatch.errors import FileError, InputError
from layerwatch.files.locations import Location, Stamp
from layerwatch.lifecycle.track import Examples, Track


@dataclass(frozen=True)
class Receipt:
    """A file as it was when its first `examples` were taken."""

    stamp: str
    size: int
    sha256: str
    examples: int


@dataclass
class Delivery:
    """New examples by file, the receipts for them, and why other files must wait."""

    examples: dict[str, Examples] = field(default_factory=dict)
    receipts: dict[str, Receipt] = field(default_factory=dict)
    waiting: dict[str, str] = field(default_factory=dict)


def collect(
    track: Track,
    folder: Location,
    settle_seconds: float,
    receipts: Mapping[str, Receipt],
    labelled: bool = False,
    most: float = float("inf"),
) -> Delivery:
    """What is new since `receipts`, oldest first, until there are `most` examples.

    A file that has grown gives only its new examples, and one that was replaced gives them all.
    """
    delivery, count, files = Delivery(), 0, folder.files()
    for name in sorted(
        natsorted(filter(track.takes, files)), key=lambda name: files[name].modified
    ):
        known, stamp = receipts.get(name), files[name]
        if known and known.stamp == repr(stamp):
            continue
        group = [name, *(track.companions(name) if labelled else ())]
        if count >= most:
            delivery.waiting[name] = "left for the next run"
        elif any(_is_fresh(files.get(one), settle_seconds) for one in group):
            delivery.waiting[name] = "may still be being written"
        else:
            try:
                content, examples = _read(track, folder, group, labelled)
            except (InputError, OSError) as error:
                delivery.waiting[name] = str(error)
                continue
            taken = known.examples if known and _sha(content[: known.size]) == known.sha256 else 0
            receipt = Receipt(repr(stamp), len(content), _sha(content), len(examples))
            delivery.receipts[name] = receipt
            if len(examples) > taken:
                delivery.examples[name] = examples[taken:]
                count += len(examples) - taken
    return delivery


def _is_fresh(stamp: Stamp | None, seconds: float) -> bool:
    return stamp is not None and seconds > 0 and time.time() - stamp.modified < seconds


def _sha(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read(
    track: Track, folder: Location, names: list[str], labelled: bool
) -> tuple[bytes, Examples]:
    """Parse a copy, so that the receipt describes the very bytes that were parsed."""
    with tempfile.TemporaryDirectory() as copies:
        paths = [Path(copies) / PurePosixPath(name).name for name in names]
        for name, path in zip(names, paths, strict=True):
            path.write_bytes((folder / name).read())
        try:
            return paths[0].read_bytes(), track.read(paths[0], names[0], labelled)
        except FileError as error:
            raise FileError(Path(names[0]).with_name(error.path.name), error.cause) from error
