"""The bookkeeping of checks, at a size that their own tests do not reach."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerwatch.files.locations import Location
from layerwatch.lifecycle.periods import split_periods
from layerwatch.lifecycle.receipts import Receipt, Receipts
from layerwatch.lifecycle.scanning import Scan
from layerwatch.storage.journal import Journal


def test_a_million_receipts_are_not_written_again(tmp_path):
    store, segments = Location(str(tmp_path)), {}
    segments, first = Receipts(store, segments).write(np.arange(6 * 10**6).reshape(-1, 6))
    for at in range(8):
        receipt = Receipt.of(f"file{at}", "stamp", b"%d" % at, 1)
        segments, _ = Receipts(store, segments).write([receipt])
    assert (segments[first], sum(segments.values()), len(segments) <= 4) == (10**6, 10**6 + 8, True)
    assert Receipts(store, segments).of_copy(b"3").examples == 1


def test_old_files_are_looked_at_once_a_day(tmp_path, monkeypatch):
    (tmp_path / "in/old").mkdir(parents=True)
    for name in "old/a", "old/b":
        (tmp_path / "in" / name).write_text(name)
    os.utime(tmp_path / "in/old", (1, 1))
    store, folder, scan = Location(str(tmp_path / "h")), Location(str(tmp_path / "in")), Scan()
    found = scan.changed(folder, bool, Receipts(store, {}), [])
    taken = [Receipt.of(str(folder / name), stamp, b"", 1) for name, stamp in found.items()]
    receipts, listed, real = Receipts(store, Receipts(store, {}).write(taken)[0]), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(Path(path).name) or real(path))
    (tmp_path / "in/new").write_text("new")
    (tmp_path / "in/old/a").write_text("written over")
    assert (list(scan.changed(folder, bool, receipts, [])), listed) == (["new"], ["in"])
    scan.thorough -= 86_400
    assert scan.changed(folder, bool, receipts, []).keys() == {"new", "old/a"}


def test_the_last_entry_is_found_without_a_listing(tmp_path, monkeypatch):
    journal, entry = Journal(Location(str(tmp_path))), None
    for _ in range(40):
        entry = journal.append(entry)
    assert len(journal.entries()) == 40
    monkeypatch.setattr(Location, "files", None)
    assert [one["number"] for one in journal.entries(last=3)] == [38, 39, 40]


@given(
    st.lists(st.floats(0, 2e9) | st.just(np.nan), min_size=1, max_size=300),
    st.sampled_from([None, "hour", "month"]),
)
def test_periods_hold_each_row_once_and_in_order(times, name):
    periods = split_periods(pd.Series(times), name)
    rows = np.concatenate([rows for _, rows in periods])
    assert sorted(rows) == list(range(len(times)))
    assert (pd.Series(times)[rows].dropna().diff().dropna() > -1e-3).all()


@pytest.mark.parametrize(("a_day", "periods"), [(3000, 48), (200, 2), (20, 1)])
def test_periods_are_as_short_as_the_volume_allows(a_day, periods):
    assert len(split_periods(pd.Series(np.arange(2 * a_day) * 86_400 / a_day), None)) == periods
