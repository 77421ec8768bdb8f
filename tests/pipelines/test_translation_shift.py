import pandas as pd
import pytest
from project_support import kedro_run, pictures_shown, small_translation_project
from support import CHAT, sentences
from translation_support import write_fsmt

from layerwatch import Detector
from layerwatch.models.loading import load_model


@pytest.fixture(scope="module")
def reporting(tmp_path_factory):
    project = small_translation_project(tmp_path_factory.mktemp("project"))
    return kedro_run(project, "translation_shift")


def test_the_grid_leaves_out_cells_that_need_more_lines(reporting):
    power = pd.read_csv(reporting / "power.csv")
    assert set(power["method"]) == {"default", "default_blind", "ks_boost", "beam", "word_count"}
    chat = power.query("shift == 'chat' and method == 'default'").set_index(["delta", "n"])
    assert (0.5, 100) in chat.index
    assert (1.0, 100) not in chat.index
    assert chat.loc[(1.0, 10), "power"] == 1
    assert power.query("shift == 'none' and n < 100")["power"].mean() < 0.15


def test_the_tables_of_the_report(reporting):
    importance = pd.read_csv(reporting / "importance.csv")
    assert importance["importance"].sum() == pytest.approx(1)
    assert set(zip(importance["block"], importance["output"], strict=True)) == {
        (f"block {block}", output) for block in (1, 2) for output in ("attention", "block")
    }
    quality = pd.read_csv(reporting / "quality.csv")
    assert list(quality["set"]) == ["none", "none", "chat", "length_matched"]
    assert quality["chrf"][0] > max(60, quality["chrf"][1], quality["chrf"][2])
    flagged = (
        pd.read_csv(reporting / "documents.csv").query("n == 20").set_index("stream")["flagged"]
    )
    assert flagged["none"] < 0.3 < 0.9 < flagged["chat"]


def test_a_sentence_stays_text_in_the_page_and_in_the_table(reporting):
    page = (reporting / "report.html").read_text()
    assert "=&lt;script&gt;" in page
    assert "<script>" not in page
    assert ",'=<script>" in (reporting / "suspects.csv").read_text()


def test_the_run_leaves_a_checkpoint_and_its_detector(reporting):
    project = reporting.parents[3]
    models = project / "data/06_models/translation_shift/mine"
    loaded = load_model(f"fairseq:{models / 'checkpoint/model.pt'}")
    detector = Detector.load(models / "detector.lw", loaded.model, loaded.tokenizer)
    assert detector.test(sentences(CHAT, 10, 5)).shifted


@pytest.mark.slow
def test_the_report_shows_every_picture_in_a_browser(reporting, tmp_path):
    assert pictures_shown(reporting / "report.html", tmp_path) == 3


@pytest.mark.slow
def test_wmt19_runs_on_a_model_with_two_vocabularies(tmp_path):
    small_translation_project(tmp_path, f"hf:{write_fsmt(tmp_path / 'fsmt')}")
    summary = pd.read_csv(kedro_run(tmp_path, "translation_shift") / "summary.csv")
    assert summary.query("shift == 'chat' and method == 'default'")["power"].item() > 0.7
