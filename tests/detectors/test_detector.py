import copy
import random

import numpy as np
import pandas as pd
import pytest
import torch
from support import cnn, mlp
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from layerwatch import Detector, InputError, NotFittedError
from layerwatch.detectors import window
from layerwatch.detectors.registry import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_a_gross_shift_and_survives_a_file(method, digits, device, tmp_path):
    model, images = cnn().to(device), digits.images / 255
    detector = Detector(model, method=method).fit(images[:500])
    noisy = (images[500:600] + 0.5 * torch.randn(100, 1, 28, 28)).clamp(0, 1)
    assert detector.test(noisy).shifted
    assert np.median([detector.test(part).p_value for part in images[600:900].split(20)]) > 0.15
    clean = detector.test(images[600:700])
    assert clean.scores.shape == (100,)
    detector.save(tmp_path / "d.lw")
    assert Detector.load(tmp_path / "d.lw", model).test(images[600:700]).p_value == clean.p_value
    on_cpu = Detector.load(tmp_path / "d.lw", model.cpu()).test(images[600:700])
    assert on_cpu.p_value == pytest.approx(clean.p_value, abs=0.05)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("last", torch.zeros(1))

    def forward(self, x):
        self.calls += 1
        self.last = x.sum().reshape(1)
        return x.mul_(2)


def test_the_model_the_data_and_the_random_state_are_left_alone():
    model = nn.Sequential(Counting(), cnn(), nn.Dropout()).train()
    model[1][1].eval()
    model[1][0].weight.requires_grad_(False)
    data = torch.rand(60, 1, 16, 16)
    before = copy.deepcopy((model.state_dict(), data))
    modes = [module.training for module in model.modules()]
    states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()

    detector = Detector(model).fit(DataLoader(data, 16, shuffle=True))
    detector.test(data)
    with pytest.raises(InputError, match="The model failed"):
        detector.test(torch.rand(4, 1, 2, 2, generator=torch.Generator()))

    torch.testing.assert_close((model.state_dict(), data), before, rtol=0, atol=0)
    assert modes == [module.training for module in model.modules()]
    assert not any(module._forward_hooks for module in model.modules())
    assert all(weight.grad is None for weight in model.parameters())
    assert torch.equal(torch.get_rng_state(), states[0])
    assert (np.random.get_state()[1] == states[1]).all()
    assert random.getstate() == states[2]


CONTAINERS = {
    "array": lambda x: x.double().numpy(),
    "frame": lambda x: pd.DataFrame(x.numpy()),
    "lists": lambda x: x.tolist(),
    "pairs": lambda x: [(row, 0) for row in x],
    "dataset": lambda x: torch.utils.data.Subset(TensorDataset(x, x[:, 0]), range(len(x))),
    "shuffled_loader": lambda x: DataLoader(TensorDataset(x, x[:, 0]), 7, shuffle=True),
    "generator_of_rows": lambda x: (row for row in x),
    "generator": lambda x: (part for part in x.split(13)),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_the_container_does_not_change_the_answer(container):
    reference, batch = torch.randn(200, 8), torch.randn(30, 8)
    expected = Detector(mlp()).fit(reference).test(batch)
    result = Detector(mlp()).fit(container(reference)).test(container(batch))
    assert result.to_dict() == expected.to_dict()


def test_the_seed_matters_and_inference_mode_does_not():
    reference, batch = torch.randn(200, 8), torch.randn(30, 8)
    first, other = (Detector(mlp(), seed=s).fit(reference).test(batch) for s in (0, 1))
    with torch.inference_mode():
        again = Detector(mlp()).fit(reference).test(batch)
    assert first.p_value == again.p_value != other.p_value


def test_layers_by_name_and_pattern():
    model, data = nn.Sequential(mlp(), mlp(3)), torch.randn(50, 8)
    detector = Detector(model, layers=["0.1", "1.*"]).fit(data)
    assert list(detector.test(data).layers) == ["0.1", "1.0", "1.1", "1.2"]


def test_the_users_anomalies_are_learnt_and_named():
    def tilted(count):
        data = torch.randn(count, 8)
        data[:, 1] = data[:, 0]
        return data

    detector = Detector(mlp()).fit(torch.randn(2000, 8), anomalies=tilted(800))
    assert detector.test(tilted(200)).resembles == "anomalies"


def test_a_window_beyond_the_tested_sample_still_scores_every_row(table_detector, monkeypatch):
    monkeypatch.setattr(window, "MOST_TESTED", 300)
    data = torch.randn(5000, 8) + 0.3
    data[4321] = 50
    result = table_detector.test(data)
    assert (result.shifted, result.size, result.suspects[0]) == (True, 5000, 4321)


def test_the_reference_itself_is_no_shift_but_a_stuck_input_is(image_detector, digits):
    reference = digits.images[:600] / 255
    assert not any(image_detector.test(reference[:size]).shifted for size in (50, 200, 600))
    assert all(image_detector.test(image.expand(30, -1, -1, -1)).shifted for image in reference[:5])


def with_nan(data, row):
    data[row, 2] = torch.nan
    return data


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda d: d.test(torch.empty(0, 8)), "window is empty"),
        (lambda d: d.test([]), "window is empty"),
        (lambda d: d.test(with_nan(torch.randn(9, 8), 4)), "Row 4 holds NaN"),
        (lambda d: d.test(torch.randn(9, 7)), r"shape \(7,\).*\(8,\)"),
        (lambda d: d.test(torch.ones(9, 8, dtype=torch.uint8)), "uint8.*float"),
        (lambda d: d.test(torch.randn(9, 8), groups=[1, 2]), "groups has 2 entries"),
        (lambda d: d.test(["text"]), "tokenizer"),
        (lambda d: d.test(3), "Cannot read examples"),
        (lambda d: Detector(mlp()).fit(with_nan(torch.randn(99, 8), 70)), "Row 70 holds NaN"),
        (lambda d: Detector(mlp()).fit(torch.randn(3, 8)), "3 examples, too few"),
        (lambda d: Detector(mlp()).fit([]), "reference is empty"),
        (lambda d: Detector(mlp()).fit(torch.randn(99, 5)), "model failed"),
        (lambda d: Detector(mlp()).fit(torch.randn(99, 8), labels=[0]), "labels has 1"),
        (lambda d: Detector(mlp()).fit(torch.randn(99, 8), groups=[0] * 99), "1 groups"),
        (lambda d: Detector(mlp()).fit(torch.randn(99, 8), anomalies=[]), "anomalies is empty"),
        (lambda d: Detector(mlp().half()).fit(6e4 * torch.ones(99, 8)), "Row 0 gives NaN"),
        (lambda d: Detector(mlp(), alpha=5), "For 5 percent"),
        (lambda d: Detector(mlp(), layers="fc"), "Unknown layer 'fc'"),
        (lambda d: Detector(mlp(), method="ksboost"), "Unknown method.*ks_boost"),
    ],
)
def test_a_mistake_is_named(table_detector, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(table_detector)


def test_an_unfitted_detector_says_so():
    with pytest.raises(NotFittedError, match="fit"):
        Detector(mlp()).test(torch.randn(5, 8))


def test_a_layer_that_is_never_called_is_named():
    model = nn.Linear(8, 2)
    model.spare = nn.Linear(1, 1)
    with pytest.raises(InputError, match="'spare' is never called"):
        Detector(model, layers="spare").fit(torch.randn(50, 8))


def test_training_the_model_after_fit_is_caught():
    model = mlp()
    detector = Detector(model).fit(torch.randn(50, 8))
    nn.init.zeros_(model[2].bias)
    with pytest.raises(InputError, match="different weights.*2.bias"):
        detector.test(torch.randn(5, 8))
