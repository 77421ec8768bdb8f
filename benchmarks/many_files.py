"""What the past costs: a check after a million files, and the dashboard of a year of hourly checks.

The old files are empty, and their receipts are written directly. Needs Chromium.
"""

import json
import os
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import publish
from playwright.sync_api import sync_playwright

from layerwatch import Detector, History
from layerwatch.lifecycle.checking import Checks
from layerwatch.lifecycle.operating import check_own
from layerwatch.lifecycle.own_project import OwnProject
from layerwatch.lifecycle.receipts import Receipt, Receipts
from layerwatch.lifecycle.scanning import local_stamps
from layerwatch.storage.archive import save_archive

FILES, HOURS = 10**6, 8760
DRAWS = np.random.default_rng(0)


def timed_check(project: OwnProject) -> float:
    """Of one new file with 1,000 rows."""
    np.save(Path(project.arrivals, f"{time.time_ns()}.npy"), DRAWS.normal(size=(1000, 18)))
    start = time.perf_counter()
    assert check_own(project).checked.entries[0]["examples"] == 1000
    return time.perf_counter() - start


def add_past(project: OwnProject, folders: int) -> None:
    names = [f"{at % folders}/" * (folders > 1) + f"{at}.npy" for at in range(FILES)]
    for at in range(folders):
        Path(project.arrivals, str(at)).mkdir()
    for name in names:
        os.close(os.open(f"{project.arrivals}/{name}", os.O_CREAT))
    stamps, checks = local_stamps(project.arrivals, names), Checks(project.lifecycle)
    last, state = checks.state()
    old = [Receipt.of(f"{project.arrivals}/{x}", stamps[x], x.encode(), 1) for x in names]
    segments, _ = Receipts(checks.location, state.segments).write(old)
    save_archive(checks.location / last["state"], replace(state, segments=segments))


def checks(root: Path, folders: int) -> dict:
    (arrivals := root / f"in{folders}").mkdir()
    settings = str(arrivals), str(root / f"history{folders}"), str(root / "detector.lw")
    project = OwnProject(*settings, checking={"settle_seconds": 0})
    young = min(timed_check(project) for _ in range(3))
    add_past(project, folders)
    time.sleep(4)
    Path(project.history, "scan.json").unlink()
    thorough, old = timed_check(project), min(timed_check(project) for _ in range(3))
    shutil.rmtree(arrivals)
    return {"case": f"{folders} folders", "no past": young, "usual": old, "daily": thorough}


def dashboard(history: Path) -> dict:
    entry = json.loads((history / "checks/000000001.json").read_text())
    for number, hour in enumerate(pd.date_range("2026", periods=HOURS, freq="h", tz="UTC"), 1):
        sources = {name: round(DRAWS.exponential(0.3), 1) for name in entry["sources"]}
        own = {"number": number, "period": hour.isoformat(), "sources": sources}
        own |= {"evidence": DRAWS.uniform(0, 0.4), "effect": DRAWS.exponential(0.02)}
        (history / f"checks/{number:09}.json").write_text(json.dumps(entry | own))
    start = time.perf_counter()
    History(history).dashboard(page := history / "dashboard.html")
    made = time.perf_counter() - start
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.wait_for_timeout(3000)  # The browser itself has then started.
        tab.goto(page.as_uri())
        drawn = int(tab.wait_for_selector("body[data-drawn]").get_attribute("data-drawn"))
    return {
        "case": "dashboard",
        "made": made,
        "opens": drawn / 1000,
        "MB": page.stat().st_size / 1e6,
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        Detector().fit(DRAWS.normal(size=(5000, 18))).save(root / "detector.lw")
        rows = [checks(root, folders) for folders in (1000, 1)]
        publish("many_files", pd.DataFrame([*rows, dashboard(root / "history1")]))


if __name__ == "__main__":
    main()
