"""An append-only record, safe against crashes and against two writers."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from layerwatch.files.locations import Location

Entry = dict[str, Any]

_HINT_EVERY = 16


def now() -> str:
    return datetime.now(UTC).isoformat("T", "seconds")


@dataclass(frozen=True)
class Journal:
    """One JSON file an entry, numbered from 1. Creating the next file is the commit."""

    location: Location

    def _names(self) -> list[str]:
        return [name for name in self.location.files() if name.removesuffix(".json").isdecimal()]

    def __len__(self) -> int:
        return len(self._names())

    def lost(self) -> int:
        """How many entries before the last have been deleted."""
        names = self._names()
        return int(names[-1].removesuffix(".json")) - len(names) if names else 0

    def _file(self, number: int) -> Location:
        return self.location / f"{number:09}.json"

    def entries(self, last: int | None = None) -> list[Entry]:
        """All, or so many of the latest, whose cost does not grow with the past."""
        if last is None:
            return [json.loads((self.location / name).read()) for name in self._names()]
        newest = self._newest()
        files = map(self._file, range(max(1, newest - last + 1), newest + 1))
        return [json.loads(file.read()) for file in files if file.exists()]

    def _newest(self) -> int:
        hint = self.location / "hint"
        number = int(hint.read()) if hint.exists() else 0
        if not self._file(number).exists():
            return max((int(name.removesuffix(".json")) for name in self._names()), default=0)
        while self._file(number + 1).exists():
            number += 1
        return number

    def last(self) -> Entry | None:
        return next(iter(self.entries(last=1)), None)

    def append(self, after: Entry | None, **facts: Any) -> Entry:
        """Raises FileExistsError if another entry has come `after` that one in the meantime."""
        number = after["number"] + 1 if after else 1
        entry = {"number": number, "time": now(), **facts}
        self._file(number).write(json.dumps(entry, indent=1), exclusive=True)
        if number % _HINT_EVERY == 0:
            with suppress(OSError):  # The entry counts already.
                (self.location / "hint").write(str(number))
        return entry
