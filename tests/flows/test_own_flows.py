"""A user's own model, on a real Prefect server."""

import os
import re

import httpx
import pytest
from own_support import MODEL, RETRAINING, loans, prepare, receiver, run, save
from project_support import BIN, ROOT

from layerwatch import History

pytestmark = pytest.mark.slow


def test_the_whole_story(new_site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prepare()
    run(f"init {MODEL} {RETRAINING}")
    schedules = tmp_path / "prefect.yaml"
    schedules.write_text(re.sub(r"cron: .*", 'cron: "0 0 29 2 *"', schedules.read_text()))
    save(loans(400, 2, broken=1).drop(columns="repaid"), "arrivals/2.csv")
    save(loans(2000, 3, broken=1), "labelled/3.csv")
    site = new_site(tmp_path)
    serve = [BIN / "layerwatch", "serve", f"--port={site.port}", f"--pages-port={site.free_port()}"]
    paths = os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
    with (
        receiver() as hook,
        site.running("serve", *serve, LAYERWATCH_WEBHOOK=hook.url, PYTHONPATH=paths) as server,
    ):
        site.await_line(server, "is serving")
        assert len(site.ask("/deployments/filter")) == 2
        site.finish(site.start("check/own"))
        (retrained,) = site.until(lambda: site.runs("retrain/own", "COMPLETED"))
        assert retrained["created_by"]["type"] == "AUTOMATION"
        assert "Promoted" in site.logs(retrained["id"])
        save(loans(400, 4, broken=1).drop(columns="repaid"), "arrivals/4.csv")
        site.finish(site.start("check/own"))
        assert History("history").table()["shifted"].tolist() == [True, False]
        assert [alert["kind"] for alert in hook.alerts] == ["shift", "promotion"]
        artifacts = [one["data"] for one in site.ask("/artifacts/filter") if one["type"] != "table"]
        links = [re.search(r"\((.*)\)", one)[1] for one in artifacts]
        assert len(links) >= 4
        for link in [*links, *(alert["link"] for alert in hook.alerts)]:
            assert httpx.get(link, trust_env=False, timeout=60).status_code == 200, link
    assert run("rollback").startswith("Promoted")
