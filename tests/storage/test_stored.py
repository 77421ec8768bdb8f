"""What earlier releases stored keeps its answers. Add files here; never remake them."""

import json
import shutil
from pathlib import Path

import pytest
import support
from click.testing import CliRunner
from lifecycle_support import deliver
from project_support import ROOT
from stored_cases import CASES, alarm_facts, answers, stream
from torch import nn

from layerwatch import Detector, History, InputError
from layerwatch.cli import main
from layerwatch.lifecycle.checking import Checks
from layerwatch.pipelines.tracks import open_track
from layerwatch.project import open_session
from layerwatch.storage.archive import load_archive

STORED = Path(__file__).parents[1] / "stored"
SHIFTED = STORED / "v1/shifted"
ANSWERS = json.loads((SHIFTED / "answers.json").read_text())
MODELS = {
    "image": lambda: support.cnn(3),
    "table": support.mlp,
    "signal": lambda: nn.GRU(4, 3, batch_first=True),
    "text": support.text_model,
}


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.detector.lw")), ids=lambda path: path.name)
def test_a_stored_detector_gives_its_stored_answer(path):
    kind, method, *_ = path.name.split(".")
    case = load_archive(path.with_name(f"{kind}.case.lw"))
    model = MODELS[kind]()
    model.load_state_dict(case["weights"])
    result = Detector.load(path, model).test(case["window"])
    expected = case["answers"][method]
    assert result.p_value == pytest.approx(expected["p_value"], abs=0.02)
    assert result.effect == pytest.approx(expected["effect"], abs=0.01)
    assert result.scores == pytest.approx(expected["scores"], abs=0.1)


def opened(name):
    case, weights = CASES[name](), load_archive(SHIFTED / "weights.lw")
    family = {"images": "images", "text": "text", "token_outputs": "text"}.get(name, "labels")
    case.model.eval().load_state_dict(weights[family])
    return case, Detector.load(SHIFTED / f"{name}.lw", case.model)


def assert_same(found, expected):
    """Another processor rounds otherwise, which may move an example by one step of a grid."""
    for key, value in expected.items():
        rounded = isinstance(value, float | dict)
        assert found[key] == (pytest.approx(value, rel=0.02, abs=0.002) if rounded else value), key


@pytest.mark.parametrize("name", CASES)
def test_shifted_windows_get_their_stored_answers_in_either_format(name, tmp_path):
    case, detector = opened(name)
    detector.save(tmp_path / "again.lw")
    for one in (detector, Detector.load(tmp_path / "again.lw", case.model)):
        for found, expected in zip(answers(one, case), ANSWERS[name], strict=True):
            if "times the calibration set" in " ".join(found["cautions"]):
                # So large a window now gets a more cautious p-value, on purpose.
                assert found["p_value"] > expected["p_value"]
                found["p_value"] = expected["p_value"]
            found["cautions"] = [one for one in found["cautions"] if one in expected["cautions"]]
            assert_same(found, expected)


def test_a_stored_preparation_still_guards_the_columns():
    case, detector = opened("prepared")
    with pytest.raises(InputError, match="the reference's order"):
        detector.test(case.windows[0].iloc[:, ::-1])


@pytest.mark.parametrize("block", [1, 3])
@pytest.mark.parametrize(("state", "position"), [("rising", 620), ("alarmed", 1200)])
def test_a_stored_monitor_goes_on_to_its_stored_alarm(state, position, block):
    case, detector = opened("labels")
    with detector.watch(block=block, resume=SHIFTED / f"{state}-{block}.state") as monitor:
        for start in range(position, 1200, 20):
            case.model(stream()[start : start + 20])
        found, expected = alarm_facts(monitor), ANSWERS[f"stream-{block}"]
    if (state, block) == ("rising", 3):  # Blocks now weigh every example, and skip none.
        assert found["at"] == pytest.approx(expected["at"], abs=6)
    else:
        assert_same(found, expected)


def test_a_stored_lifecycle_goes_on_where_it_stopped(tmp_path, monkeypatch):
    shutil.copytree(STORED / "v1/project", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "conf/base", tmp_path / "conf/base")
    monkeypatch.chdir(tmp_path)
    with open_session("mine") as session:
        retraining = open_track(session.load_context(), "image")
    checks, images = Checks(retraining.settings), retraining.track.original().gate.images
    assert len(checks.state()[1].recent) == 22
    assert [entry["number"] for entry in checks.unannounced()] == [2]
    found = []
    for at in range(5):
        deliver(Path(retraining.settings.arrivals) / f"more{at}.npz", 255 - images[82 + at, None])
        entry = checks.run(retraining.track, retraining.promoted()).entries[-1]
        found.append((entry["examples"], entry["shifted"]))
    # Without the stored sums it would take longer, and without the receipts it would read more.
    assert found == [(1, False)] * 4 + [(1, True)]
    history = History(retraining.settings.store)
    assert history.table()["shifted"].sum() == 2
    assert "The inputs have shifted" in history.dashboard()
    first, second = (one["version"] for one in retraining.versions.promotions.entries())
    audited = json.loads(CliRunner().invoke(main, ["audit", "--env=mine", "--json"]).stdout)
    assert [one["answer"] for one in audited["questions"] if one["name"] == "can_roll_back"] == [
        True
    ]
    assert len(retraining.versions[second].load("learnt")) == 1200
    assert first in CliRunner().invoke(main, ["rollback", "--env=mine"]).output
