"""Runs and repeats, with default settings."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import NEWS, frames, mlp, runs, sentences, text_model, tokenizer

from layerwatch import Detector
from layerwatch.detectors.stream.engine import StreamEngine
from layerwatch.detectors.stream.sequential_test import Guarantee
from layerwatch.detectors.stream.state import StreamState
from layerwatch.detectors.window import read_window
from layerwatch.storage.archive import load_archive, save_archive

TRAFFIC = {"frames": frames, "writers": lambda count: runs(count // 40 + 2, 40)[17:][:count]}


@pytest.fixture(scope="module")
def plain():
    model = mlp().eval()
    return model, Detector(model).fit(
        torch.randn(2000, 8, generator=torch.Generator().manual_seed(1))
    )


def alarms_on(model, detector, *parts, size=20):
    found = []
    with detector.watch(on_alarm=found.append) as monitor, torch.no_grad():
        for batch in torch.cat(parts).split(size):
            model(batch)
    assert monitor.faults == 0
    return found


@pytest.mark.parametrize("draw", TRAFFIC.values(), ids=TRAFFIC)
def test_runs_raise_no_false_alarms_and_hide_no_shift(draw):
    model, clean = mlp().eval(), []
    for _ in range(4):
        detector = Detector(model).fit(draw(5000))
        clean += [detector.test(draw(size)).shifted for size in (10, 100, 400) for _ in range(12)]
        assert not alarms_on(model, detector, draw(6000), size=64)
        result = detector.test(draw(400) + 2)
        assert result.shifted
        assert 5 < result.independent < 25
        assert alarms_on(model, detector, draw(1000), draw(1000) + 2)[0].at > 1000
    assert np.mean(clean) <= 0.07
    assert "independent examples" in repr(result)


def test_a_long_reference_keeps_its_runs():
    assert Detector(mlp()).fit(runs(1500, 40)).fitted.calibration.run_length == pytest.approx(
        40, rel=0.2
    )


def test_a_reference_of_few_runs_stays_cautious_and_says_why():
    detector = Detector(mlp()).fit(frames(1500, 0.995))
    results = [detector.test(frames(30, 0.995)) for _ in range(40)]
    assert np.mean([one.shifted for one in results]) <= 0.05
    assert "use a longer reference" in results[0].cautions[-1]


def test_a_window_shows_its_own_runs_against_a_shuffled_reference(plain):
    assert np.mean([plain[1].test(frames(300)).shifted for _ in range(40)]) < 0.15
    assert plain[1].test(frames(300) + 2).shifted


def test_a_sorted_reference_and_a_shift_in_mid_window_are_no_runs(digits):
    model, ordered = mlp(784), digits[digits.labels[:2000].argsort()]
    detector = Detector(model, kind="table").fit(ordered.images.flatten(1) / 255)
    window = digits.images[2000:2400].flatten(1) / 255
    assert not detector.test(window).shifted
    window[200:] *= 0.6
    result = detector.test(window)
    assert (result.shifted, result.independent) == (True, 400)


REPEATED = {
    "retries": lambda rows: rows[:100].repeat_interleave(3, 0),
    "popular": lambda rows: rows[(torch.rand(300) ** 6 * 300).long()],
    "probes": lambda rows: rows.where(torch.rand(300, 1) < 0.7, 7),
    "padding": lambda rows: rows.where(torch.arange(300)[:, None] % 20 < 6, 0),
}


@pytest.mark.parametrize("repeat", REPEATED.values(), ids=REPEATED)
@pytest.mark.parametrize("in_reference", [False, True])
def test_repeats_do_not_alarm(repeat, in_reference):
    model, made = mlp().eval(), REPEATED["probes"] if in_reference else lambda rows: rows
    detector = Detector(model).fit(torch.cat([made(torch.randn(300, 8)) for _ in range(10)]))
    windows = [repeat(torch.randn(300, 8)) for _ in range(30)]
    assert np.mean([detector.test(window).shifted for window in windows]) < 0.17
    assert not alarms_on(model, detector, torch.zeros(512, 8), *windows)
    assert detector.test(repeat(torch.randn(300, 8) + 1)).shifted


def test_a_probe_in_text_is_a_repeat_under_any_padding():
    model, words = text_model().eval(), tokenizer()
    detector = Detector(model, tokenizer=words).fit(sentences(NEWS, 600, 0) + ["the vote"] * 3)
    with detector.watch() as monitor:
        for seed in range(1, 40):
            lines = [*sentences(NEWS, 3, seed), *["lol omg"] * 3]
            model(**words(lines, padding=True, return_tensors="pt", return_token_type_ids=False))
        assert not monitor.alarm
        assert monitor.state.counted <= 39 * 3 + 1


def test_discrete_rows_keep_their_frequencies_as_evidence():
    def draw(count, chance):
        return (torch.rand(count, 3) < chance).float()

    model = mlp(3).eval()
    detector = Detector(model).fit(draw(2000, 0.3))
    assert not alarms_on(model, detector, draw(5000, 0.3))
    assert alarms_on(model, detector, draw(2000, 0.7))
    assert detector.test(draw(300, 0.5)).shifted


def test_a_new_category_is_a_shift_and_padding_is_not():
    model, hot = mlp(7).eval(), torch.eye(7)
    detector = Detector(model).fit(hot[torch.randint(6, (2000,))])
    assert detector.test(hot[torch.randint(12, (200,)).clamp_max(6)]).shifted
    assert alarms_on(model, detector, hot[torch.randint(12, (400,)).clamp_max(6)])
    assert not alarms_on(model, detector, torch.zeros(64, 7), hot[torch.randint(6, (900,))])


def test_a_freeze_does_not_hide_a_shift_that_goes_on(plain):
    model, detector, found = *plain, []
    with detector.watch(on_alarm=found.append, share=1) as monitor:
        for part in (torch.randn(300, 8) + 3, torch.zeros(400, 8), torch.randn(300, 8) + 3):
            model(part)
        assert monitor.alarm.at < 20
    assert found[1].resembles == "repeats"


def test_a_frozen_source_is_reported_as_that(plain):
    stuck = torch.randn(1, 8).expand(1000, -1)
    (alarm,) = alarms_on(*plain, torch.randn(200, 8), stuck)
    assert (alarm.resembles, alarm.began) == ("repeats", 200)
    result = plain[1].test(stuck)
    assert (result.shifted, result.resembles, result.independent) == (True, "repeats", 1)
    assert "nothing but repeats" in repr(result)


@pytest.mark.parametrize(("calm", "second"), [(2000, 3), (2000, -3), (0, -3)])
def test_each_new_shift_calls_back_once(plain, calm, second):
    parts = (
        torch.randn(n, 8) + move for n, move in ((300, 0), (1500, 3), (calm, 0), (1500, second))
    )
    first, later = alarms_on(*plain, *parts)
    assert 300 <= first.at < 320
    assert 0 <= later.at - (1800 + calm) < 60


@pytest.fixture(scope="module")
def eventful(plain):
    with torch.random.fork_rng():
        torch.manual_seed(5)
        rows = torch.randn(3000, 8)
        parts = rows[:500], rows[500:900] + 2, rows[:200], rows[900:1900], frames(600, 0.8)
        stream = torch.cat([*parts, rows[:1].expand(400, -1), rows[1900:] - 1])
    return read_window(plain[1]._network, plain[1].fitted, stream).readings


@settings(max_examples=8)
@given(st.integers(7, 900))
def test_alarms_do_not_depend_on_how_the_stream_is_divided(plain, eventful, tmp_path_factory, size):
    def alarms(step):
        state, found, path = StreamState(), [], tmp_path_factory.mktemp("state") / "state.lw"
        engine = StreamEngine(plain[1].fitted, Guarantee(), state, 0.02, None)
        for turn, part in enumerate(eventful.split(step)):
            engine.count(len(part))
            found += [(one.at, one.began) for one in engine.add(part, [])]
            if turn % (1 + 700 // step) == 0:
                save_archive(path, engine.snapshot())
                engine = StreamEngine(plain[1].fitted, Guarantee(), load_archive(path), 0.02, None)
        return found

    whole = alarms(len(eventful))
    assert len(whole) >= 3
    assert alarms(size) == whole
