import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import CHAT, NEWS, cnn, mlp, sentences, text_model, tokenizer
from torch import nn

from layerwatch import Detector, InputError

TESTS = Path(__file__).parents[1]


@pytest.fixture
def path(table_detector, tmp_path):
    table_detector.save(tmp_path / "detector.lw")
    return tmp_path / "detector.lw"


def test_a_new_process_gives_the_same_p_value(table_detector, path):
    program = (
        "import sys, torch, support, layerwatch; torch.manual_seed(0); x = torch.randn(40, 8);"
        "print(layerwatch.Detector.load(sys.argv[1], support.mlp()).test(x).p_value)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, path], cwd=TESTS)
    assert float(printed) == table_detector.test(torch.randn(40, 8)).p_value


def test_another_network_is_refused_by_name(path):
    with pytest.raises(InputError, match=r"different network.*0\.weight was \(32, 8\)"):
        Detector.load(path, cnn())
    other = mlp()
    other[1] = nn.GELU()
    with pytest.raises(InputError, match="1 was ReLU, and is GELU"):
        Detector.load(path, other)


def test_other_weights_are_refused_by_name(path):
    other = mlp()
    other[2].weight.data[0, 0] += 1e-6
    with pytest.raises(InputError, match=r"different weights.*2\.weight"):
        Detector.load(path, other)


def test_compiling_does_not_make_another_network(table_detector, path):
    window = torch.randn(20, 8)
    loaded = Detector.load(path, torch.compile(mlp(), backend="eager"))
    assert loaded.test(window).p_value == table_detector.test(window).p_value


def test_the_tokenizer_travels_with_the_detector(tmp_path):
    model, window = text_model(), [*sentences(NEWS, 20, 1), " ".join(CHAT * 9)]
    detector = Detector(model, tokenizer=tokenizer()).fit(sentences(NEWS, 100, 0))
    detector.save(tmp_path / "text.lw")
    loaded = Detector.load(tmp_path / "text.lw", model)
    assert loaded.test(window).to_dict() == detector.test(window).to_dict()
    with pytest.raises(InputError, match="different tokenizer"):
        Detector.load(tmp_path / "text.lw", model, tokenizer(CHAT))
