import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from support import cnn
from torch import nn

from layerwatch import Detector
from layerwatch.detectors.fitting import Fitting
from layerwatch.files.image_sets import ImageSet
from layerwatch.files.preparation import Preparation
from layerwatch.models.image_classifier import ImageClassifier
from layerwatch.studies import tables
from layerwatch.studies.adversarial import minimal_fgsm
from layerwatch.studies.failing_loudly import SHIFTS, failing_loudly
from layerwatch.studies.grid import run_grid
from layerwatch.studies.suite import Protocol, draw_windows, shifted_pool
from layerwatch.studies.unseen_shifts import unseen_suite

LABELS = torch.arange(1000) % 10


def test_the_attack_agrees_with_foolbox(digits):
    with warnings.catch_warnings(action="ignore"):
        import foolbox
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 32), nn.Tanh(), nn.Linear(32, 10)).eval()
    images = digits.images[:30]
    labels = model(images / 255).argmax(1)
    labels[0] = (labels[0] + 1) % 10
    _, attacked, fooled = foolbox.attacks.FGSM()(
        foolbox.PyTorchModel(model, (0, 1), "cpu"),
        images / 255,
        labels,
        epsilons=np.arange(4) / 255,
    )
    expected = torch.stack(attacked)[fooled.int().argmax(0), torch.arange(30)]
    assert 1 < fooled.any(0).sum() < 30
    assert torch.equal(
        minimal_fgsm(model, ImageSet(images, labels), 3.5 / 255), (expected * 255).round()
    )


def test_noise_has_its_stated_size_and_the_attack_follows_the_network(tmp_path):
    data = ImageSet(torch.full((20, 1, 28, 28), 128, dtype=torch.uint8), LABELS[:20])
    subject = ImageClassifier(cnn(), Preparation())
    versions = failing_loudly(subject, data, 0.01, 0, tmp_path).versions
    assert all(images.dtype == torch.uint8 for images in versions.values())
    assert versions["s_gn"].float().std() == pytest.approx(1.04, abs=0.03)
    assert versions["m_gn"].float().std() == pytest.approx(10, abs=0.3)
    assert torch.equal(versions["l_img"], data.images)  # The edge fills what a warp uncovers.
    nn.init.zeros_(subject.model[0].bias)
    failing_loudly(subject, data, 0.01, 0, tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("name", "size", "zeros", "replaced"),
    [
        ("m_gn", 1000, 100, 100),
        ("ko", 990, 90, None),
        ("m_img+ko", 990, 90, 495),
        ("oz+m_img", 100, 100, 10),
    ],
)
def test_pools_at_a_tenth(name, size, zeros, replaced):
    shift = next(shift for shift in SHIFTS if shift.name == name)
    positions, marks = shifted_pool(shift, 0.1, LABELS.numpy(), np.random.default_rng(0))
    assert (len(positions), (LABELS[positions] == 0).sum()) == (size, zeros)
    assert shift.version == "none" if replaced is None else abs(marks.sum() - replaced) <= 5


def test_windows_follow_the_protocol():
    windows = list(draw_windows(SHIFTS, LABELS, Protocol(sizes=(10, 200, 10_000)), split=0))
    counts = Counter((window.shift.name, window.delta, window.size) for window in windows)
    assert len(counts) == (10 * 3 + 1) * 3
    assert counts["adv", 0.5, 200] == 6
    assert counts["adv", 0.5, 10_000] == counts["oz+m_img", 0.5, 200] == 1
    assert counts["none", 0, 10] + counts["none", 0, 200] == 400
    assert all(len(w.positions.unique()) == len(w.positions) for w in windows)


def test_the_grid_gives_the_p_values_that_a_user_would_get(digits):
    subject, suite = ImageClassifier(cnn(), Preparation()), unseen_suite(digits[:400], seed=0)
    protocol = Protocol(200, 1, 1, 5, sizes=(20,), deltas=(0.1,), permutations=1999)
    methods = {"default": {"method": "default"}, "other/noise": {"method": "bbsd"}, "off": None}
    runs = run_grid(subject, suite, Fitting.of(methods), protocol)

    reference, pool = protocol.split(400, 0)
    assert not set(reference.tolist()) & set(pool.tolist())
    detector = Detector(subject.model).fit(digits.images[reference] / 255)
    versions = {name: images[pool] / 255 for name, images in suite.versions.items()}
    windows = draw_windows(suite.shifts, suite.labels[pool], protocol, 0)
    expected = [detector.test(window.rows_of(versions)).p_value for window in windows]
    assert list(runs.query("method == 'default'")["p_value"]) == pytest.approx(expected, abs=0.01)
    assert set(runs.query("method != 'default'")["shift"]) == {"none"}


def test_differences_agree_with_a_paired_t_test():
    powers = {"a": [9, 7, 8, 9, 6], "b": [5, 5, 3, 6, 5]}
    runs = pd.DataFrame(
        [
            (method, "ko", 1.0, 10, split, window < alarms)
            for method, by_split in powers.items()
            for split, alarms in enumerate(by_split)
            for window in range(10)
        ],
        columns=["method", "shift", "delta", "n", "split", "alarm"],
    )
    row = tables.differences(runs, "b").iloc[0]
    interval = stats.ttest_rel(*np.divide(list(powers.values()), 10)).confidence_interval()
    assert row["difference"] - row["difference_margin"] == pytest.approx(interval.low)
    assert row["significant"]
    assert list(tables.power_table(runs)["power"]) == [0.78, 0.48]
