import pandas as pd
import pytest
from project_support import kedro_run, make_project, pictures_shown

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reporting(tmp_path_factory):
    recipes = dict.fromkeys(["adversarial", "two_attacks", "curriculum"])
    recipes |= {
        "semantic": {"steps": 1, "training": {"epochs": 1}},
        "certified": {"training": {"epochs": 8}},
    }
    parameters = {
        "data": {"held_out": 3500},
        "faults": ["duplicate"],
        "planted": {"images": 300},
        "model": {"arguments": {"filters": 8}},
        "training": {"epochs": 3},
        "recipes": recipes,
        "attacks": {
            "examples": 20,
            "steps": 5,
            "queries": 5,
            "budgets": {"linf": [0.1], "l2": [1]},
        },
        "smoothing": {"samples": 100},
        "reliability": {"examples": 100, "shots": [0, 1]},
    }
    return kedro_run(
        make_project(tmp_path_factory.mktemp("project"), {"robustness": parameters}), "robustness"
    )


def test_certified_is_below_attacked_is_below_clean(reporting):
    table = pd.read_csv(reporting / "robustness.csv")
    assert list(table.columns) == [
        "model",
        "norm",
        "epsilon",
        "n",
        "clean",
        "attacked",
        "certified",
    ]
    assert table.eval("certified <= attacked <= clean").all()
    best = table.groupby("model")["certified"].max()
    assert best["plain"] == 0 < min(best["certified"], best["noise_smoothed"])
    assert pd.read_csv(reporting / "beyond_norms.csv").eval("certified <= attacked <= clean").all()


def test_repairs_and_the_audit(reporting):
    repairs = pd.read_csv(reporting / "repairs.csv").set_index(["data", "fault"])["found"]
    assert (repairs[:, "duplicate"] == 1).all()
    penalties = pd.read_csv(reporting / "audit.csv").groupby("model")["penalty"].sum()
    assert list(penalties.index) == ["certified", "plain"]


def test_the_report_shows_every_picture_in_a_browser(reporting, tmp_path):
    assert pictures_shown(reporting / "report.html", tmp_path) == 2 + 8 * (1 + 5 * 2 + 2 + 9)
