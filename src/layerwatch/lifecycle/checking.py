"""Test what has arrived since the last check, each example exactly once."""

import json
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from layerwatch.detectors.records import Files
from layerwatch.detectors.window import MOST_TESTED
from layerwatch.errors import InputError
from layerwatch.files.locations import Location, Stamp
from layerwatch.lifecycle.alerts import Alerts
from layerwatch.lifecycle.inbox import FRESH, Delivery, Inbox
from layerwatch.lifecycle.receipts import Receipts, from_first_receipts
from layerwatch.lifecycle.scanning import Scan, local_stamps
from layerwatch.lifecycle.settings import Lifecycle
from layerwatch.lifecycle.testing import RECENT, CheckState, Tester
from layerwatch.lifecycle.track import Track
from layerwatch.lifecycle.versions import InForce
from layerwatch.storage.archive import load_archive, save_archive
from layerwatch.storage.journal import Entry, Journal, now

# So short a wait for a fresh file is sat out, and a longer one is left to the next check.
_PATIENCE = 5
_MOST_LISTED = 100


@dataclass
class Checked:
    """The new `entries` of the history, why files wait, and which of them are newly `refused`."""

    entries: list[Entry] = field(default_factory=list)
    waiting: dict[str, str] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Checks:
    settings: Lifecycle

    @property
    def location(self) -> Location:
        return Location(self.settings.store)

    @property
    def history(self) -> Journal:
        return Journal(self.location / "checks")

    @property
    def alerts(self) -> Alerts:
        return Alerts(self.location, self.settings.alerts)

    def state(self) -> tuple[Entry | None, CheckState]:
        last, state, _ = self._open()
        return last, state

    def _open(self) -> tuple[Entry | None, CheckState, Receipts]:
        while (last := self.history.last()) and last["state"]:
            try:
                state = load_archive(self.location / last["state"], "check_state")
                return last, state, Receipts(self.location, state.segments)
            except FileNotFoundError:
                if last == self.history.last():  # Or else a later check has just removed it.
                    raise
        return last, CheckState(), Receipts(self.location, {})

    def run(self, track: Track, version: InForce) -> Checked:
        """Test all that is new, in one entry for about every 20,000 examples."""
        tester, checked = Tester(track, version, self.settings.checking), Checked()
        while True:
            before = self.history.last()
            try:
                self._run(tester, checked)
            except FileExistsError, FileNotFoundError:
                if self.history.last() in (before, *checked.entries):
                    raise
                continue  # Another run was quicker; see what it has left.
            return checked

    def _run(self, tester: Tester, checked: Checked) -> None:
        (last, state, receipts), notes = self._open(), (self.location / "scan.json").read_json()
        scan = (
            Scan(**notes["scan"]) if notes and last and notes["entry"] <= last["number"] else Scan()
        )
        refused = notes["refused"] if notes.get("version") == tester.version.name else {}
        inbox, files = self._arrivals(tester.track, scan, receipts, list(notes.get("waiting", ())))
        earlier = from_first_receipts(inbox.folder, state.receipts)
        for receipt in earlier:
            receipts.add(receipt)
        # A file that was refused is tried again once it, or the version, has changed.
        same = [name for name in refused if name in files and refused[name] == repr(files[name])]
        checked.waiting = {name: notes["waiting"][name] for name in same}
        untried = {name: stamp for name, stamp in files.items() if name not in checked.waiting}
        for delivery in inbox.deliveries(untried, receipts, MOST_TESTED):
            if state.version != tester.version.name:
                state = CheckState(version=tester.version.name, segments=state.segments)
            state, facts, pages = self._test(tester, state, delivery, receipts)
            if delivery.receipts:
                segments, _ = written = receipts.write([*earlier, *delivery.receipts.values()])
                state = replace(state, receipts={}, segments=segments, folder=inbox.folder.url)
                last = self._commit(last, state, facts | _listed(delivery), pages, written[1])
                for name in receipts.segments.keys() - segments.keys():
                    (self.location / name).delete()
                receipts.segments, earlier = segments, []
                checked.entries += [last] if last["examples"] else []
            checked.waiting |= delivery.waiting
            checked.refused += [name for name, why in delivery.waiting.items() if why != FRESH]
            scan.watch(list(delivery.receipts))
        notes = {
            "entry": last["number"] if last else 0,
            "version": tester.version.name,
            "time": now(),
        }
        notes["refused"] = {x: repr(files[x]) for x, why in checked.waiting.items() if why != FRESH}
        with suppress(OSError):  # The check counts already.
            notes |= {"waiting": checked.waiting, "scan": asdict(scan)}
            (self.location / "scan.json").write(json.dumps(notes))

    def _arrivals(
        self, track: Track, scan: Scan, receipts: Receipts, waiting: list[str]
    ) -> tuple[Inbox, dict[str, Stamp]]:
        folder, settle = Location(self.settings.arrivals), self.settings.checking.settle_seconds
        if folder.is_remote:
            return Inbox(track, folder, settle), scan.changed(
                folder, track.takes, receipts, waiting
            )
        path = Path(folder.url).absolute()
        if path.is_file():
            folder, files = Location(str(path.parent)), local_stamps(str(path.parent), [path.name])
        elif not path.is_dir():
            raise InputError(f"The folder {folder} is missing.")
        elif Path(self.settings.store).resolve().is_relative_to(path.resolve()):
            raise InputError(f"The history lies inside {folder}, where it would be taken for data.")
        else:
            files = scan.changed(folder := Location(str(path)), track.takes, receipts, waiting)
        fresh = [x for x, stamp in files.items() if abs(time.time() - stamp.modified) < settle]
        if fresh and settle <= _PATIENCE:
            time.sleep(settle)
            files |= local_stamps(folder.url, fresh)
        return Inbox(track, folder, settle), files

    def _test(
        self, tester: Tester, state: CheckState, new: Delivery, receipts: Receipts
    ) -> tuple[CheckState, dict[str, Any], Files]:
        """A file that cannot be tested is set aside, so that it holds up no other."""
        if not new.examples:
            return state, {"examples": 0, "shifted": False, "retrain": False}, {}
        try:
            return tester.test(state, new.examples)
        except InputError:
            if not (unusable := tester.unusable(new.examples)):
                raise
        for name, cause in unusable.items():
            receipts.remove(new.receipts.pop(name))
            del new.examples[name]
            new.waiting[name] = cause
        return self._test(tester, state, new, receipts)

    def _commit(
        self,
        last: Entry | None,
        state: CheckState,
        facts: dict[str, Any],
        pages: Files,
        segment: str,
    ) -> Entry:
        name = f"states/{uuid.uuid4().hex}.lw"
        try:
            save_archive(self.location / name, state)
            for page, content in pages.items():
                (self.location / page).write(content)
            # A crash may then repeat an alert, but cannot lose one.
            self.alerts.note_shifts(facts, self.latest(), state)
            entry = self.history.append(last, version=state.version, **facts, state=name)
        except OSError:
            # A bucket may have taken the entry although its answer was lost.
            if name not in [entry["state"] for entry in self.history.entries(last=3)]:
                for written in (name, segment, *pages):
                    (self.location / written).delete()
            raise
        if last and last["state"]:
            (self.location / last["state"]).delete()
        return entry

    def latest(self) -> Entry | None:
        """The last check that had new examples."""
        count = 1
        while len(entries := self.history.entries(last=count)) > count // 4:
            if tested := [entry for entry in entries if entry["examples"]]:
                return tested[-1]
            count *= 4
        return None

    def unannounced(self) -> list[Entry]:
        """Shifts whose event may not have gone out, as when a run died just after its commit."""
        shifts = [entry for entry in self.history.entries(last=20) if entry["shifted"]]
        return [
            one for one in shifts if not (self.location / f"announced/{one['number']}").exists()
        ]

    def mark_announced(self, entry: Entry) -> None:
        (self.location / "announced" / str(entry["number"])).write(entry["time"])


def _listed(delivery: Delivery) -> dict[str, Any]:
    """The last files of a delivery, which are enough to find the recent traffic again."""
    files = [(name, len(examples)) for name, examples in delivery.examples.items()]
    waiting = list(delivery.waiting.items())[:_MOST_LISTED]
    return {"files": dict(files[-RECENT:]), "waiting": dict(waiting)}
