import numpy as np
import pytest
import torch
from catboost import CatBoostClassifier
from support import cnn

from layerwatch import Detector, InputError
from layerwatch.detectors.ks_boost.method import KsBoost
from layerwatch.detectors.ks_boost.trees import Trees
from layerwatch.detectors.method import Readings


def test_trees_predict_as_catboost_does():
    features = np.random.default_rng(0).exponential(size=(300, 6)).astype(np.float32)
    model = CatBoostClassifier(iterations=30, depth=4, verbose=False, allow_writing_files=False)
    model.fit(features, (features[:, 0] + features[:, 3] > 2).astype(int))
    expected = model.predict(features, prediction_type="RawFormulaVal")
    np.testing.assert_allclose(Trees.of(model)(features), expected, atol=1e-9)


def test_the_filter_drops_sensors_that_pile_up_at_zero():
    values = torch.randn(2000, 100)
    values[:, 50:] = (values[:, 50:] - 1).relu()
    kept = KsBoost().filter_sensors(Readings(None, None, values, values, {}), seed=0)
    assert 35 <= len(kept) <= 50
    assert kept.max() < 50


def test_sensors_come_from_all_layers_and_are_pruned(digits):
    method = KsBoost(sensors=None, keep=5, training_windows=100, trees=20)
    fitted = Detector(cnn(), method=method).fit(digits.images[:300] / 255).fitted
    aggregator = fitted.aggregator
    assert {"0", "1", "3", "7"} <= aggregator.importance.keys()
    assert sum(aggregator.importance.values()) == pytest.approx(1)
    assert fitted.calibration.evidence.shape == (180, 5)
    assert sum(width for _, width in aggregator.sensors.sources) == 5


def test_the_users_anomalies_replace_patch_swaps(digits):
    images = digits.images / 255
    faint = images + 0.003 * torch.randn_like(images)
    detector = Detector(cnn(), method="ks_boost").fit(images[:1000], anomalies=faint[1000:1400])
    assert detector.test(faint[2000:2020]).shifted
    with pytest.raises(InputError, match="one size"):
        detector.test(torch.rand(5, 1, 40, 40))
