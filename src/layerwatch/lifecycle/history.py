"""Read what scheduled checks and monitors have recorded."""

from dataclasses import replace
from typing import Any

import pandas as pd

from layerwatch.detectors.records import Record
from layerwatch.detectors.result import Result
from layerwatch.detectors.wording import strength
from layerwatch.errors import InputError
from layerwatch.files.atomic import StrPath, write_atomically
from layerwatch.files.locations import Location
from layerwatch.lifecycle.truths import read_truths
from layerwatch.lifecycle.versions import Versions
from layerwatch.reports.pages import render
from layerwatch.storage.archive import load_archive
from layerwatch.storage.journal import Journal

_COLUMNS = (
    *("time", "examples", "shifted", "effect", "estimated_accuracy", "true_accuracy", "labelled"),
    *("estimated_error", "harmful", "evidence", "resembles", "version", "check", "checked"),
)
_NUMBERS = "effect", "estimated_accuracy", "true_accuracy", "estimated_error", "evidence"
_EMBEDDED_SHIFTS = 30


class History:
    """The record of a model's inputs, as `layerwatch check --history` or `watch` wrote it.

    >>> History("history").table()  # doctest: +SKIP

    Args:
        folder: Its folder, or the URL of one in a bucket.
    """

    def __init__(self, folder: StrPath) -> None:
        self.location = Location(str(folder))
        if not self.location.exists():
            raise InputError(f"There is no history at {folder}.")

    def periods(self) -> list[Record]:
        """All that is recorded of each period, as plain values, in order of time."""
        found, truths = [], read_truths(self.location)
        for entry in Journal(self.location / "checks").entries():
            whole = {
                "check": entry["number"],
                "checked": entry["time"],
                "version": entry["version"],
            }
            for at, period in enumerate(entry.get("periods", [entry]) if entry["examples"] else ()):
                right, known = truths.get(f"{entry['number']}.{at}") or period.get("truth", (0, 0))
                own = {"time": period.get("period") or entry["time"], "labelled": known}
                own["true_accuracy"] = right / known if known else None
                found.append({**period, **whole, **own, "files": None})
        return sorted(found, key=lambda period: period["time"])

    def table(self) -> pd.DataFrame:
        """One row for each period, in order of time.

        Returns:
            The columns `time`, `examples`, `shifted`, `effect`, `estimated_accuracy`,
            `true_accuracy` with the number of examples that are `labelled`, `estimated_error`,
            `harmful`, `evidence` from 0 to 1, `resembles`, the model's `version`, and the number of
            the `check` with the time at which it was `checked`. Times are in UTC.
        """
        table = pd.DataFrame(self.periods(), columns=list(_COLUMNS))
        times = {name: pd.to_datetime(table[name], utc=True) for name in ("time", "checked")}
        return table.assign(**times).astype(dict.fromkeys(_NUMBERS, float) | {"shifted": bool})

    def result(self, row: int = -1) -> Result:
        """The whole result of one row of the table; by default, of the last."""
        if "result" not in (period := self.periods()[row]):
            raise InputError("This check was made by Layerwatch 0.1, which kept no results.")
        return Result.load(str(self.location / period["result"]))

    def weights(self) -> dict[str, Any] | None:
        """The state dict of the version in force, or None if retraining has never stored one."""
        version = Versions(self.location).promoted()
        return None if version is None else dict(version.load("weights"))

    def dashboard(self, path: StrPath | None = None, served: bool = False) -> str:
        """Return one page that needs no network, and write it if `path` is given.

        Args:
            path: The file to write.
            served: Whether `layerwatch serve` shows it, so that it may link to every result.
        """
        from layerwatch.reports.dashboard import dashboard_page  # Bokeh is slow to import.

        periods = self.periods()
        shifts = [at for at, one in enumerate(periods) if one["shifted"] and "result" in one]
        pages = {at: self._body(periods[at]["result"]) for at in shifts[-_EMBEDDED_SHIFTS:]}
        files = (self.location / f"{name}.json" for name in ("failure", "silence"))
        scan = (self.location / "scan.json").read_json()
        status = {
            "name": self.location.url.rstrip("/").split("/")[-1],
            "troubles": [known["text"] for file in files if (known := file.read_json())],
            "checked": scan.get("time"),
            "waiting": scan.get("waiting", {}),
        }
        promotions = Versions(self.location).promotions.entries()
        page = dashboard_page(periods, promotions, status, pages, served)
        if path is not None:
            write_atomically(path, page)
        return page

    def _body(self, name: str) -> str:
        if not (self.location / name).exists():
            return ""
        result = load_archive(self.location / name, "result | alarm")
        clear = replace(result, changes=result.clear_changes)
        return render("result_body.html", result=clear, strength=strength)
