"""Detectors saved by earlier releases keep their answers. Add files here; never remake them."""

from pathlib import Path

import pytest
import support
from torch import nn

from layerwatch import Detector
from layerwatch.files.archive import load_archive

STORED = Path(__file__).parents[1] / "stored"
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
