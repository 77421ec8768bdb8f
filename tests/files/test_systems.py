"""Files and signals on systems that lack something."""

import json
import math
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import mlp

from layerwatch import Detector
from layerwatch.files.atomic import write_atomically
from layerwatch.files.locations import Location
from layerwatch.flows import artifacts, services
from layerwatch.lifecycle.own_project import OwnProject
from layerwatch.project import open_session


@pytest.mark.parametrize("has_links", [True, False])
def test_of_many_writers_one_creates_the_file(tmp_path, monkeypatch, has_links):
    def refuse(*arguments):
        raise PermissionError("Operation not permitted")

    def create(number):
        try:
            write_atomically(tmp_path / "entry", str(number), exclusive=True)
        except FileExistsError:
            return None
        return str(number)

    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    with ThreadPoolExecutor(8) as pool:
        winners = [one for one in pool.map(create, range(40)) if one]
    assert winners == [(tmp_path / "entry").read_text()]
    assert list(Location(str(tmp_path)).files()) == ["entry"]


def test_a_tilde_is_the_home_folder_for_reading_and_writing(tmp_path, monkeypatch, table_detector):
    home = tmp_path / "home"
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("LAYERWATCH_STORE", "~/store")
    monkeypatch.chdir(tmp_path)
    table_detector.save("~/d.lw")
    assert (home / "d.lw").is_file()
    Detector.load("~/d.lw", mlp())
    assert Path(OwnProject.of({"history": "~/h"}).history) == home / "h"
    with open_session(None, {"image": {"model": {"store": "~/nets"}}}) as session:
        context = session.load_context()
        assert Path(context.params["image"]["model"]["store"]) == home / "nets"
        context.catalog.save("image.report", "text")
    assert list((home / "store").rglob("report.html"))
    assert not (tmp_path / "~").exists()


def test_an_artifact_is_valid_json_whatever_its_numbers(monkeypatch):
    sent = []
    monkeypatch.setattr(artifacts, "create_table_artifact", lambda rows, key: sent.extend(rows))
    artifacts.show_table("t", [{"a": math.inf, "b": -math.inf, "c": math.nan, "d": 0.12345}])
    assert (
        json.dumps(sent, allow_nan=False) == '[{"a": "inf", "b": "-inf", "c": null, "d": 0.1235}]'
    )


def test_services_stop_where_there_is_no_sighup_or_sigkill(monkeypatch):
    handled = set()
    monkeypatch.setattr(signal, "Signals", [signal.SIGINT, signal.SIGTERM])
    monkeypatch.setattr(signal, "signal", lambda number, handler: handled.add(number))
    for name in ("SIGHUP", "SIGKILL"):
        monkeypatch.delattr(signal, name, raising=False)
    sleeper = [sys.executable, "-c", "import time; time.sleep(60)"]
    with services._until_stopped() as running:
        process = running.enter_context(services._process(sleeper, dict(os.environ)))
    assert not process.is_running()
    assert handled == {signal.SIGINT, signal.SIGTERM}
