"""Read the files that users deliver, which may be half-written, unreadable or seen before."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from natsort import natsorted

from layerwatch.errors import FileError, InputError
from layerwatch.files.locations import Location, Stamp
from layerwatch.lifecycle.receipts import Receipt, Receipts
from layerwatch.lifecycle.scanning import all_files
from layerwatch.lifecycle.track import Examples, Track

FRESH = "may still be being written"

_OF_LINES = ".csv", ".tsv", ".jsonl", ".ndjson", ".txt", ".log", ".en"
_MOST_BYTES = 2**30


@dataclass
class Delivery:
    """New examples by file, the receipts for them, and why other files must wait."""

    examples: dict[str, Examples] = field(default_factory=dict)
    receipts: dict[str, Receipt] = field(default_factory=dict)
    waiting: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Inbox:
    """A file of `folder` is left alone for `settle_seconds` after it was last written."""

    track: Track
    folder: Location
    settle_seconds: float

    def deliveries(
        self, files: Mapping[str, Stamp], receipts: Receipts, most: int
    ) -> Iterator[Delivery]:
        """What these files hold beyond their `receipts`, oldest first, about `most` at a time.

        A file that has grown gives only its new examples, and one that was replaced gives them all.
        """
        delivery, count, size = Delivery(), 0, 0
        with tempfile.TemporaryDirectory() as copies:
            for name in _oldest_first(files):
                try:
                    found = self._new_part(name, files[name], receipts, Path(copies))
                except (ValueError, RuntimeError, OSError) as error:
                    delivery.waiting[name] = str(error)
                    continue
                delivery.receipts[name], examples = found
                receipts.add(found[0])
                if examples:
                    delivery.examples[name] = examples
                    count, size = count + len(examples), size + getattr(examples, "bytes", 0)
                if count >= most or size >= _MOST_BYTES:
                    yield delivery
                    delivery, count, size = Delivery(), 0, 0
        yield delivery

    def _new_part(
        self, name: str, stamp: Stamp, receipts: Receipts, copies: Path
    ) -> tuple[Receipt, Examples | None]:
        file, grows = self.folder / name, name.lower().endswith(_OF_LINES)
        if (fresh := self._is_fresh(stamp)) and not grows:
            raise InputError(FRESH)
        content = file.read()
        # A log may never rest, so its whole lines are taken now, and its stamp stays open.
        if fresh and not (content := content[: content.rfind(b"\n") + 1]):
            raise InputError(FRESH)
        state = None if fresh else stamp
        if copy := receipts.of_copy(content):
            return Receipt.of(file.url, state, content, copy.examples), None
        examples = self._parse({name: content}, copies, labelled=False)
        taken = receipts.taken(file.url, content) if grows else 0
        receipt = Receipt.of(file.url, state, content, len(examples))
        return receipt, examples[taken:] if taken else examples

    def labelled(self) -> Delivery:
        """Every labelled file, whole."""
        if not self.folder.is_remote and (path := Path(self.folder.url)).is_file():
            return Delivery({path.name: self.track.read(path, path.name, labelled=True)})
        delivery, files = Delivery(), all_files(self.folder)
        with tempfile.TemporaryDirectory() as copies:
            for name in filter(self.track.takes, _oldest_first(files)):
                group = [name, *self.track.companions(name)]
                try:
                    if any(self._is_fresh(files[one]) for one in group if one in files):
                        raise InputError(FRESH)
                    contents = {one: (self.folder / one).read() for one in group}
                    delivery.examples[name] = self._parse(contents, Path(copies), labelled=True)
                except (ValueError, RuntimeError, OSError) as error:
                    delivery.waiting[name] = str(error)
        return delivery

    def _is_fresh(self, stamp: Stamp) -> bool:
        """A date far in the future comes from a wrong clock, and is no reason to wait."""
        return abs(time.time() - stamp.modified) < self.settle_seconds

    def _parse(self, contents: Mapping[str, bytes], copies: Path, labelled: bool) -> Examples:
        """From a copy, so that the receipt describes the very bytes that were parsed."""
        name, paths = next(iter(contents)), [copies / PurePosixPath(one).name for one in contents]
        for path, content in zip(paths, contents.values(), strict=True):
            path.write_bytes(content)
        try:
            return self.track.read(paths[0], name, labelled)
        except FileError as error:
            raise FileError(Path(name).with_name(error.path.name), error.cause) from error
        except InputError as error:
            raise InputError(str(error).replace(str(paths[0]), name)) from error
        finally:
            for path in paths:
                path.unlink()


def _oldest_first(files: Mapping[str, Stamp]) -> list[str]:
    return sorted(natsorted(files), key=lambda name: files[name].modified)
