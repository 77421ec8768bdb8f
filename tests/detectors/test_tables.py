"""Tables as businesses have them, with a model and without."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from support import mlp
from torch import nn

from layerwatch import Detector, InputError, Result
from layerwatch.cli import main
from layerwatch.detectors.changes.change import describe_change
from layerwatch.inputs.cells import Frame, numbers
from layerwatch.inputs.layout import Column
from layerwatch.inputs.roles import infer_layout

FEATURES = ["age", "income", "plan", "town", "born", "due"]


def customers(count, first=0):
    draws, numbers = np.random.default_rng(first), np.arange(first, first + count)
    now = pd.Timestamp("2026-01-01") + pd.to_timedelta(numbers, "h")
    return pd.DataFrame(
        {
            "customer_id": [f"C{number}" for number in numbers],
            "created_at": now,
            "age": draws.integers(18, 80, count),
            "income": np.where(draws.random(count) < 0.05, np.nan, draws.lognormal(10, 1, count)),
            "plan": draws.choice(["free", "plus", "team"], count, p=[0.6, 0.3, 0.1]),
            "town": [f"town {code}" for code in draws.integers(300, size=count)],
            "born": pd.Timestamp("1960-01-01")
            + pd.to_timedelta(draws.integers(15000, size=count), "D"),
            "due": now + pd.to_timedelta(draws.integers(30, size=count), "D"),
            "note": [f"called about the order number {number}" for number in numbers],
        }
    )


@pytest.fixture(scope="module")
def alone():
    return Detector().fit(customers(2000))


def test_ids_timestamps_and_text_ride_along(alone):
    result = alone.test(window := customers(200, 9000))
    assert sorted(result.columns) == sorted(FEATURES)
    assert result.left_out == {"customer_id": "an id", "created_at": "a timestamp", "note": "text"}
    assert "customer_id (an id)" in repr(result)
    assert result.suspect_names == window["customer_id"][result.suspects].tolist()
    assert result.previews[0]["note"] == window["note"][result.suspects[0]]
    assert (result.model, result.layers) == (None, {})


def test_later_rows_are_no_shift(alone):
    results = [alone.test(customers(300, 3000 + 300 * at)) for at in range(40)]
    assert sum(one.shifted for one in results) <= 5
    assert sum(max(one.columns.values()) >= 2 for one in results) <= 2


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("age", lambda cells: cells + 10, "median from 4"),
        ("income", lambda cells: cells.mask(cells.index < 60), "empty from "),
        ("income", lambda cells: cells.mask(cells.index < 40, -999), "exactly -999 from 0% to 13%"),
        (
            "plan",
            lambda cells: cells.mask(cells.index < 15, "<b>gold"),
            "<b>gold (new) from 0% to 5%",
        ),
        ("plan", lambda cells: cells.mask(cells.index < 15), "empty from 0% to 5%"),
        ("born", lambda cells: cells + pd.Timedelta(days=4000), " to 199"),
        (
            "born",
            lambda cells: cells.mask(cells.index < 150, pd.Timestamp("1970")),
            "1970-01-01 from 0% to 50%",
        ),
        ("due", lambda cells: cells + pd.Timedelta(days=9), " days to 2"),
    ],
)
def test_the_shifted_column_is_named_alone(alone, name, change, words):
    window = customers(300, 5000)
    result = alone.test(window.assign(**{name: change(window[name])}))
    assert result.shifted
    assert next(iter(result.columns)) == name
    assert list(json.loads(result.to_json())["columns"]) == [name]
    assert words in repr(result)
    change = result.clear_changes[0]
    assert (sum(change.before), sum(change.after)) == pytest.approx((1, 1))
    assert "<b>gold" not in result.to_html()


def test_the_effect_is_that_of_the_column_that_moved_most(alone):
    window = customers(2000, 5000)
    assert alone.test(window).effect < 0.05
    assert alone.test(window.assign(age=window["age"] + 9)).effect == pytest.approx(0.5, abs=0.12)


def test_a_saved_detector_and_result_are_whole(alone, tmp_path):
    window = customers(100, 5000).assign(age=90)
    alone.save(tmp_path / "table.lw")
    result = Detector.load(tmp_path / "table.lw").test(window[window.columns[::-1]])
    assert result.to_dict() == alone.test(window).to_dict()
    result.save(tmp_path / "result.lw")
    assert Result.load(tmp_path / "result.lw").to_html() == result.to_html()
    with pytest.raises(InputError, match="fitted on no model"):
        Detector.load(tmp_path / "table.lw", mlp())


def test_a_stream_of_rows_needs_no_model(alone):
    with alone.watch() as monitor:
        for at in range(20):
            monitor.run(customers(16, 5000 + 16 * at))
        assert monitor.alarm is None
        for at in range(10):
            monitor.run(customers(16, 7000 + 16 * at).assign(plan="gold"))
    assert [one.name for one in monitor.alarm.clear_changes] == ["plan"]
    assert set(monitor.alarm.previews[0]) == set(FEATURES)
    assert monitor.faults == 0


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda d: d.test(customers(9).drop(columns="age")), r"lacks .*\['age'\]"),
        (
            lambda d: d.test(customers(9).assign(age=[*"12345678", "old"])),
            "Row 8 .*'old', not a number",
        ),
        (lambda d: d.test(customers(9).assign(born="soon")), "'soon', not a date"),
        (lambda d: d.test(customers(9).assign(income=np.inf)), "Row 0 holds infinity in .*income"),
        (lambda d: d.test(customers(0)), "window is empty"),
        (lambda d: d.adapt(customers(99)), "needs a model"),
        (lambda d: Detector().fit(customers(99)[["customer_id", "note"]]), "no column to test"),
        (lambda d: Detector().fit(customers(99), columns="agee"), "Unknown column 'agee'"),
        (lambda d: Detector().fit(torch.rand(99, 3, 8, 8)), "need a model"),
        (lambda d: Detector().fit(["a text"] * 99), "tokenizer"),
        (
            lambda d: Detector(mlp()).fit(customers(99)),
            "got the columns .'age', 'income'.*processor=",
        ),
    ],
)
def test_mistakes_are_named(alone, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(alone)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("row", np.arange(200), "an id"),
        ("userId", np.arange(200) * 7919 % 120, "an id"),
        ("store_id", np.arange(200) % 5, None),
        ("paid", np.arange(200) * 7919 % 120, None),
        ("price_index", np.arange(200) * 7919 % 120 / 7, None),
        ("year", np.full(200, 2015), "a timestamp"),
        ("year", 1990 + np.arange(200) * 7 % 30, None),
        ("ts", 1.7e9 + np.arange(200) * 7919 % 200 * 60.5, "a timestamp"),
        ("response_time", np.arange(200) * 7919 % 120 / 7, None),
        ("seen", pd.date_range("2026", periods=200).strftime("%d.%m.%Y"), "a timestamp"),
        ("seen", pd.date_range("2026", periods=200).strftime("%B %d, %Y"), "a timestamp"),
        ("invoice_no", np.arange(200) * 7919 % 5003, "an id"),
        ("order_date", 20240101 + np.arange(200) * 7 % 28, "a timestamp"),
        ("month", [f"2024-0{1 + at % 9}" for at in range(200)], "a timestamp"),
        ("response_time", np.arange(200) / 7, None),
        ("price", [f"${at * 7919 % 5003:,.2f}" for at in range(200)], None),
        ("ends", ["2024-01-01", "9999-12-31"] * 100, None),
        ("blob", [bytes([255, at]) for at in range(200)], "an id"),
        ("Target", np.arange(200) % 2, "labels"),
    ],
)
def test_roles_of_columns(name, cells, reason):
    assert infer_layout(Frame(pd.DataFrame({name: cells}))).left_out.get(name) == reason


def test_formatted_numbers():
    cells = pd.Series(["$1,234.50", "-12.5%", "1.234,5 €", "01:02:03", "True", "1_0", None])
    np.testing.assert_equal(numbers(cells), [1234.5, -12.5, 1234.5, 3723, 1, np.nan, np.nan])


def test_a_due_date_in_a_table_in_order_of_time():
    frame = customers(3000)[["created_at"]]
    frame["due_date"] = frame["created_at"] + pd.to_timedelta(10 + frame.index % 3, "D")
    (due,) = infer_layout(Frame(frame)).columns
    assert (due.name, due.since, due.centre) == ("due_date", "created_at", pytest.approx(11))


@given(st.sampled_from(["number", "date", "category"]), st.data())
def test_any_two_samples_can_be_described(role, data):
    values = st.sampled_from([0, 1, np.nan]) | st.floats(-1e9, 1e9, width=32)
    before, after = (np.float32(data.draw(st.lists(values, min_size=1, max_size=60))) for _ in "ab")
    change = describe_change(
        Column("x", role), "column", 3, before, after, data.draw(st.booleans())
    )
    assert change.summary
    assert (sum(change.before), sum(change.after)) == pytest.approx((1, 1))


def logged(count, seed, spread=3):
    draws = np.random.default_rng(seed)
    chance = 1 / (1 + np.exp(-(x := spread * draws.normal(size=count))))
    frame = pd.DataFrame(
        {"x": x, "flag": draws.integers(2, size=count), "predicted_probability": chance}
    )
    return frame.assign(churned=(draws.random(count) < chance).astype(int))


def test_logged_predictions_give_an_estimate_of_accuracy():
    window = logged(1500, 1, spread=1)
    truth = (window.pop("churned") == (window["predicted_probability"] > 0.5)).mean()
    result = Detector().fit(logged(3000, 0), labels="churned").test(window)
    assert result.estimated_accuracy == pytest.approx(truth, abs=0.03)
    assert result.harmful
    likely = window[window["x"] > 0]
    shares = Detector().fit(logged(600, 0)).test(likely).class_shares
    assert shares[1] == pytest.approx(likely["predicted_probability"].mean(), abs=0.01)
    with pytest.raises(InputError, match="no probability"):
        Detector().fit(logged(600, 0)).test(window * 100)
    assert Detector().fit(logged(600, 0)).test(window).left_out == {"churned": "labels"}


def test_embeddings_in_any_container():
    vectors = torch.randn(500, 96).numpy()
    vectors[450:, :8] += 2
    texts = ["the usual thing is said here"] * 450 + ["quite another matter now"] * 50
    beside = pd.DataFrame({"id": range(500), "text": [f"{x} {at}" for at, x in enumerate(texts)]})
    wide = pd.concat([beside, pd.DataFrame(vectors).add_prefix("e")], axis=1)
    for data in vectors, vectors.tolist(), wide, beside.assign(vector=list(vectors)):
        detector = Detector().fit(data[:400])
        assert detector.fitted.form.kind_name == "embedding"
        assert not detector.test(data[400:450]).shifted
        assert (result := detector.test(data[450:])).shifted
    assert result.previews[0] == f"quite another matter now {result.suspect_names[0]}"
    assert result.rising_words["another"] == [0, 1]


def test_a_model_gets_its_own_columns_and_their_names_are_used():
    frame = pd.DataFrame(torch.randn(900, 8).numpy(), columns=[*"abcdefgh"]).assign(note="x y")
    frame.insert(0, "id", range(900))
    detector = Detector(mlp()).fit(frame[:700])
    window = frame[700:].assign(c=frame["c"] + 1)
    result = detector.test(window)
    assert result.left_out == {"id": "an id", "note": "not numbers"}
    assert list(result.to_dict()["columns"]) == ["c"]
    with detector.watch() as monitor:
        monitor.run(window.assign(c=9))
    assert [one.name for one in monitor.alarm.clear_changes if one.subject == "column"] == ["c"]


class Imputing(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = mlp(2)

    def forward(self, rows):
        return self.mlp(rows.nan_to_num(10).abs().log1p())


def test_more_empty_cells_shift_a_model_that_takes_them():
    detector, window = Detector(Imputing()).fit(customers(800)), customers(200, 5000)
    result = detector.test(window.assign(income=window["income"].mask(window.index < 50)))
    assert result.clear_changes[0].summary.startswith("empty from")


def test_a_processor_builds_the_input_and_the_table_explains_it(tmp_path):
    def encode(frame):
        plans = [frame["plan"] == plan for plan in ("free", "plus", "team")]
        return np.column_stack([frame["age"] / 80, *plans])

    Detector(mlp(4), processor=encode).fit(customers(800)).save(path := tmp_path / "a.lw")
    with pytest.raises(InputError, match="processor="):
        Detector.load(path, mlp(4))
    result = Detector.load(path, mlp(4), processor=encode).test(
        customers(50, 5000).assign(plan="gold")
    )
    assert "gold (new) from 0% to 100%" in str(result.clear_changes[0])


def test_the_command_needs_no_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers(600).to_excel("reference.xlsx")
    window = customers(200, 5000).assign(age=30)
    window.to_csv("window.csv", sep=";", decimal=",")
    window.to_parquet("window.parquet")
    fitted = CliRunner().invoke(main, "fit reference.xlsx")
    assert "'customer_id' (an id)" in fitted.stdout
    first, second = (CliRunner().invoke(main, f"check window.{x}") for x in ("csv", "parquet"))
    assert (first.exit_code, first.stdout) == (1, second.stdout)
    assert "changed:   age: " in first.stdout
    Path("window.csv").write_text(Path("window.csv").read_text().replace(";30;", ";old;", 1))
    assert (
        "window.csv, line 2 cannot be read" in CliRunner().invoke(main, "check window.csv").output
    )
