"""Classes that the network has not seen, classes that go missing, and the classes' shares."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.metrics import roc_auc_score
from support import cnn

from layerwatch import Detector, Result
from layerwatch.activations.devices import seeded
from layerwatch.models.small_cnn import small_cnn
from layerwatch.models.training import Training, train
from layerwatch.statistics.shares import most_likely_shares

KNOWN = 7
NAMES = ["zero", "one", "two", "three", "four", "five", "six"]


@pytest.fixture(scope="module")
def parts(digits):
    """The network, its reference, more known digits with their labels, and new ones."""
    known, new = (
        digits[mask.nonzero()[:, 0]] for mask in (digits.labels < KNOWN, digits.labels >= KNOWN)
    )
    with seeded(0):
        model = small_cnn(classes=KNOWN)
    train(model, known[:1500], Training(epochs=8, batch_size=64, learning_rate=0.003), adam=True)
    pixels = known.images / 255
    return model.eval(), pixels[1500:2500], pixels[2500:], known.labels[2500:], new.images / 255


@pytest.fixture(scope="module")
def detector(parts):
    return Detector(parts[0]).fit(parts[1], classes=NAMES)


@pytest.mark.parametrize("logits", [True, False], ids=["classifier", "no logits"])
def test_new_classes_are_missed_half_as_often_as_by_the_baseline(parts, detector, logits):
    model, reference, old, _, new = parts
    ours = detector if logits else Detector(model[:-1], output="other").fit(reference)
    baseline = Detector(model, method="bbsd_full").fit(reference)
    windows = [torch.cat(pair) for pair in zip(old.split(10)[:40], new.split(10), strict=False)]
    misses = [sum(not one.test(window).shifted for window in windows) for one in (ours, baseline)]
    assert misses[0] <= misses[1] / 2
    assert np.mean([ours.test(window).shifted for window in old.split(20)]) < 0.15


def test_new_content_is_named_and_ranked_better_than_by_the_output(parts, detector):
    model, _, old, _, new = parts
    window, is_new = torch.cat([old[:500], new[:500]]), np.arange(1000) >= 500
    result, logits = detector.test(window), model(window).detach()
    assert result.resembles == "new content"
    rivals = -logits.logsumexp(1), -logits.softmax(1).amax(1)
    assert roc_auc_score(is_new, result.scores) > max(roc_auc_score(is_new, one) for one in rivals)
    assert detector.test((old + 0.2 * torch.randn_like(old)).clamp(0, 1)).resembles == "noise"


def test_a_monitor_finds_a_missing_class_within_a_thousand_examples(parts, detector):
    model, _, old, labels, _ = parts
    with detector.watch(share=1) as monitor:
        for batch in old[labels != 3].split(50):
            model(batch)
    assert monitor.alarm.class_shares[3] < 0.02
    assert "three" in monitor.alarm.class_changes


def test_shares_are_estimated_printed_and_saved(parts, detector, tmp_path):
    _, _, old, labels, _ = parts
    chosen = (labels == 2) | (torch.arange(len(labels)) % 4 == 0)
    result = detector.test(old[chosen])
    assert result.class_shares == pytest.approx(labels[chosen].bincount() / chosen.sum(), abs=0.03)
    assert next(iter(result.class_changes)) == "two"
    assert all("two from" in text for text in (repr(result), result.to_html()))
    result.save(tmp_path / "result.lw")
    assert Result.load(tmp_path / "result.lw").to_dict() == result.to_dict()
    assert detector.test(old).class_changes == {}


def test_swapped_colours_are_found_in_a_window_of_ten(digits):
    tints = torch.tensor([0.9, 0.8, 0.7])[:, None, None] + 0.1 * torch.rand(1000, 3, 1, 1)
    images = digits.images[:1000] / 255 * tints
    detector = Detector(cnn(3)).fit(images[:800])
    assert all(detector.test(window.flip(1)).shifted for window in images[800:].split(10))


@given(st.integers(0, 999), st.integers(2, 5))
def test_shares_are_those_of_greatest_likelihood(seed, classes):
    generator = np.random.default_rng(seed)
    chances = softmax(3 * generator.normal(size=(60, classes)), 1)
    prior = generator.dirichlet([9] * classes)

    def cost(shares):
        return -np.log(chances / prior @ shares).mean()

    best = minimize(lambda logits: cost(softmax(logits)), np.zeros(classes)).fun
    found = most_likely_shares(torch.tensor(chances), torch.tensor(prior), rounds=200)
    assert cost(found.numpy()) <= best + 1e-4
