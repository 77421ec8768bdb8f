import pytest
import torch
from support import mlp
from torch import nn

from layerwatch import Detector, InputError


@pytest.mark.parametrize(
    ("shape", "kind", "inferred"),
    [
        ((1536,), "embedding", "signal"),
        ((1536,), "table", "signal"),
        ((64,), "signal", "table"),
        ((16, 16), "signal", "image"),
        ((16, 16), "table", "image"),
        ((6, 12), "image", "signal"),
    ],
)
def test_a_stated_kind_overrides_the_inferred_one_and_is_saved(shape, kind, inferred, tmp_path):
    model, data = (
        nn.Sequential(nn.Flatten(), mlp(torch.empty(shape).numel())),
        torch.rand(140, *shape),
    )
    assert Detector(model, method="msp").fit(data).fitted.form.kind_name == inferred
    Detector(model, kind=kind).fit(data[:100]).save(tmp_path / "d.lw")
    detector = Detector.load(tmp_path / "d.lw", model)
    assert detector.fitted.form.kind_name == kind
    assert detector.test(data[100:]).p_value > 0.01
    assert detector.test(data[100:] ** 2).shifted


def test_whole_numbers_can_be_a_table():
    model, codes = (
        nn.Sequential(nn.Embedding(9, 2), nn.Flatten(), mlp(8)),
        torch.randint(9, (400, 4)),
    )
    assert Detector(model, kind="table").fit(codes).test(codes[:40] // 2).shifted


@pytest.mark.parametrize(
    ("kind", "message"),
    [("audio", "Unknown kind"), ("image", "two or three axes"), ("text", "whole numbers")],
)
def test_a_kind_that_cannot_be_is_named(kind, message):
    with pytest.raises(InputError, match=message):
        Detector(mlp(), kind=kind).fit(torch.randn(50, 8))


class TwoTowers(nn.Module):
    """It has no forward of its own."""

    def __init__(self):
        super().__init__()
        self.tower = mlp()

    def encode(self, rows, scale=1):
        return self.tower(rows) * scale


@pytest.mark.parametrize(
    ("wrap", "forward"),
    [
        (lambda x: x, lambda model: model.encode),
        (lambda x: x, lambda model: lambda given, batch: given.encode(batch)),
        (lambda x: {"rows": x}, lambda model: model.encode),
        (lambda x: {"x": x}, lambda model: lambda batch: model.encode(batch["x"])),
    ],
)
def test_a_forward_of_ones_own_serves_fit_test_load_and_watch(wrap, forward, tmp_path):
    model, rows = TwoTowers().eval(), torch.randn(340, 8)
    Detector(model, forward=forward(model)).fit(wrap(rows[:300])).save(tmp_path / "d.lw")
    with pytest.raises(InputError, match="fitted with forward="):
        Detector.load(tmp_path / "d.lw", model)
    detector = Detector.load(tmp_path / "d.lw", model, forward=forward(model))
    expected = Detector(model.tower).fit(rows[:300]).test(rows[300:])
    assert detector.test(wrap(rows[300:])).p_value == expected.p_value
    with detector.watch() as monitor:
        assert torch.equal(monitor.run(wrap(rows[:30] + 5)), model.encode(rows[:30] + 5))
        assert monitor.alarm
