import json
import shutil
from pathlib import Path

import httpx
import pandas as pd
import pytest
from own_support import MODEL, loans, run, save
from playwright.sync_api import sync_playwright

from layerwatch import History
from layerwatch.files.locations import Location
from layerwatch.lifecycle.serving import serving

pytestmark = pytest.mark.usefixtures("lender")

PLOTS = "[...Bokeh.index.all_views()].filter(view => view.model.type == 'Figure')"
CHECK = f"check in --history h {MODEL} --segment branch"


def test_pages_are_served_and_nothing_else(hook):
    save(loans(200, 1), "in/1.csv")
    run(CHECK)
    with serving({"h": Location("h")}, 0) as address, httpx.Client(trust_env=False) as client:
        assert "No shift in the last period" in client.get(f"{address}/h/").text
        save(loans(200, 2, broken=1), "in/2.csv")
        run(f"{CHECK} --webhook {hook.url}", 1)
        assert "The inputs have shifted" in client.get(f"{address}/h/").text
        assert "income" in client.get(hook.alerts[0]["link"]).text
        quiet = History("h").periods()[0]["result"]
        assert "No shift" in client.get(f"{address}/h/{quiet.replace('.lw', '.html')}").text
        Path("outside.html").write_text("private")
        for path in quiet, "scan.json", "%2e%2e/outside.html":
            assert client.get(f"{address}/h/{path}").status_code == 404
        assert client.get(f"{address}/h/", headers={"Host": "other.test"}).status_code == 403


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 1200})
        page.errors, page.fetched = [], []
        page.on("pageerror", lambda error: page.errors.append(error))
        page.on("request", lambda request: page.fetched.append(request.url))
        yield page
        assert not page.errors


def open_dashboard(page):
    run("dashboard h")
    page.goto(Path("dashboard.html").resolve().as_uri())
    page.wait_for_selector("body[data-drawn]")
    assert [url for url in page.fetched if url.startswith("http")] == []


@pytest.mark.slow
def test_a_click_leads_from_a_period_to_its_result(page):
    save(pd.concat([loans(900, 0, days=6), loans(450, 6, broken=0.25, days=3)]), "in/1.csv")
    run(CHECK, 1)
    open_dashboard(page)
    assert "<b>south" in page.text_content("#segments")
    assert page.locator("#result .change").count() > 0
    for panel, day in (0, 3), (4, 8):
        plot = page.locator("#charts .bk-Figure").nth(panel)
        across = page.evaluate(f"{PLOTS}[{panel}].frame.x_scale.compute(times[{day - 1}])")
        plot.click(position={"x": across, "y": 60})
        page.wait_for_selector(f"#period:has-text('2026-01-0{day}')")
        assert ("No shift detected" in page.text_content("#result")) == (day == 3)


@pytest.mark.slow
def test_a_year_of_hourly_checks_is_drawn(page):
    save(loans(200, 1), "in/1.csv")
    run(CHECK)
    entry = json.loads(Path("h/checks/000000001.json").read_text())
    for number, time in enumerate(pd.date_range("2026-02", periods=8759, freq="h", tz="UTC"), 2):
        own = entry | {"number": number, "period": time.isoformat()}
        Path(f"h/checks/{number:09}.json").write_text(json.dumps(own))
    open_dashboard(page)
    assert page.evaluate(f"{PLOTS}[0].model.renderers[0].data_source.data.time.length") == 8760
