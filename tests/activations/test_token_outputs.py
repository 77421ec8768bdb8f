import numpy as np
import pytest
import torch
from scipy import stats
from support import CHAT, NEWS, sentences, text_model, tokenizer

from layerwatch import Detector
from layerwatch.activations.feed import feed, open_reference
from layerwatch.activations.network import Network
from layerwatch.activations.sensors import read
from layerwatch.activations.shared_pass import SharedPass
from layerwatch.detectors.registry import make_method


@pytest.fixture(scope="module")
def learnt():
    network, lines = Network(text_model().eval(), tokenizer()), sentences(NEWS, 200, 0)
    with torch.no_grad():
        opened = open_reference(network, lines)
        planned = [
            make_method(name).plan_sensors(network, opened.form, opened.survey, None, 0)
            for name in ("ks_boost", "default")
        ]
        sensors = planned[0].learn(network, opened.form, list(opened.batches))
    return network, opened.form, lines, sensors, planned[1]


@torch.no_grad()
def test_a_sensor_is_the_geometric_mean_of_its_tokens_p_values(learnt):
    network, form, lines, sensors, _ = learnt
    assert [name for name, _ in sensors.sources] == [
        f"encoder.layer.{block}{part}" for block in (0, 1) for part in (".attention.self", "")
    ]

    def outputs(line):
        return network.model(torch.tensor([tokenizer()(line).input_ids]))[0][0].numpy()

    clean, line = np.concatenate([outputs(line) for line in lines]), sentences(NEWS, 1, 7)
    below = (clean[:, None] < outputs(line[0])).mean(0)
    expected = stats.gmean(2 * np.minimum(below, 1 - below))
    (batch,) = feed(network, form, line)
    assert read(sensors, network, form, batch)[0, -16:] == pytest.approx(expected, rel=0.1)


@torch.no_grad()
def test_sensors_depend_on_neither_padding_nor_batch_nor_sharing(learnt):
    network, form, lines, *both = learnt
    padded = tokenizer()(lines[:9], padding="max_length", max_length=32, return_tensors="pt")
    (batch,) = feed(network, form, {key: padded[key] for key in form.ranks})
    for sensors, together in zip(both, SharedPass(network, both).read(form, batch)[1], strict=True):
        alone = [read(sensors, network, form, *feed(network, form, [one])) for one in lines[:9]]
        assert torch.allclose(together, torch.cat(alone), atol=0.01)


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
def test_ks_boost_takes_any_text_and_survives_saving(kind, tmp_path):
    model = text_model(kind)
    detector = Detector(model, tokenizer=tokenizer(), method="ks_boost")
    detector.fit(sentences(NEWS, 400, 0)).save(tmp_path / "detector.lw")
    window = [*sentences(CHAT, 40, 1), "", "你好", "lol " * 3000]
    result = Detector.load(tmp_path / "detector.lw", model).test(window)
    assert result.shifted
    assert result.size == 43
    assert result.p_value == detector.test(window).p_value


def test_rewrites_are_learnt_unless_the_tokenizer_cannot_see_them():
    detector = Detector(text_model(), tokenizer=tokenizer()).fit(iter(sentences(NEWS, 200, 0)))
    learnt = detector.fitted.aggregator.scorer.recognizer.corruptions
    assert {"typos", "fragment", "letter_case"} <= set(learnt)
    assert "punctuation" not in learnt
