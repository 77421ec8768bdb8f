"""An append-only record, safe against crashes and against two writers."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from layerwatch.files.locations import Location

Entry = dict[str, Any]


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

    def entries(self, last: int | None = None) -> list[Entry]:
        names = self._names()[-last:] if last else self._names()
        return [json.loads((self.location / name).read()) for name in names]

    def last(self) -> Entry | None:
        return next(iter(self.entries(last=1)), None)

    def append(self, after: Entry | None, **facts: Any) -> Entry:
        """Raises FileExistsError if another entry has come `after` that one in the meantime."""
        number = after["number"] + 1 if after else 1
        entry = {"number": number, "time": datetime.now(UTC).isoformat("T", "seconds"), **facts}
        (self.location / f"{number:09}.json").write(json.dumps(entry, indent=1), exclusive=True)
        return entry
