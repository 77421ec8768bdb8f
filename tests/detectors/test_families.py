"""Models as people serve them: what one example is, and what is padding."""

import numpy as np
import pytest
import torch
import transformers
from click.testing import CliRunner
from PIL import Image
from sentence_transformers import SentenceTransformer
from support import CHAT, NEWS, mlp, sentences, text_model, tokenizer
from torch import nn
from torch.nn.utils.rnn import pack_sequence, pad_sequence
from torch.utils.data import DataLoader, TensorDataset
from torchvision.models import detection, segmentation
from torchvision.transforms.functional import to_pil_image

from layerwatch import Detector, InputError
from layerwatch.cli import main


def watched_evidence(detector, serve):
    """What a monitor read, example for example."""
    with detector.watch(share=1) as monitor, torch.no_grad():
        serve()
    assert monitor.last_fault is None
    return monitor.state.recent.tensors["evidence"], monitor.examples


@pytest.fixture(scope="module")
def writer():
    model, words = text_model("gpt2").eval(), tokenizer()
    words.padding_side = "left"
    return model, words, Detector(model, tokenizer=words).fit(sentences(NEWS, 200, 0))


@pytest.mark.parametrize(
    "settings",
    [{}, {"use_cache": False}, {"num_beams": 3}, {"do_sample": True, "num_return_sequences": 2}],
)
def test_generate_is_one_example_for_each_prompt(writer, settings):
    model, words, detector = writer
    prompts = sentences(NEWS, 6, 1)
    padded = words(prompts, padding=True, return_tensors="pt", return_token_type_ids=False)
    found, examples = watched_evidence(
        detector, lambda: model.generate(**padded, max_new_tokens=4, pad_token_id=0, **settings)
    )
    alone, _ = watched_evidence(
        detector, lambda: [model(torch.tensor([words.encode(text)])) for text in prompts]
    )
    assert examples == 6
    torch.testing.assert_close(found, alone, atol=0.1, rtol=0)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps, self.cell = nn.Linear(3, 8), nn.GRU(8, 8, batch_first=True)

    def forward(self, values, lengths):
        return self.cell(self.steps(values))[0][torch.arange(len(values)), lengths - 1]


def test_padding_beside_lengths_is_never_read():
    rows = [torch.randn(4 + at % 9, 3) for at in range(240)]

    def batch(some, width, filler):
        padded = pad_sequence([*some, torch.zeros(width, 3)], True, filler)[:-1]
        return {"values": padded, "lengths": torch.tensor([len(one) for one in some])}

    detector = Detector(Recurrent()).fit(batch(rows[:200], 12, 0))
    tight, loose = (detector.test(batch(rows[200:], *how)).scores for how in ((12, 0), (30, 5)))
    np.testing.assert_allclose(loose, tight, atol=0.1)


def test_packed_sequences():
    def packed(count, level=0):
        return pack_sequence([torch.randn(4 + at % 9, 3) + level for at in range(count)], False)

    model = nn.GRU(3, 8)
    detector = Detector(model).fit(packed(200))
    assert detector.test(packed(30, 1)).shifted
    assert watched_evidence(detector, lambda: model(packed(7)))[1] == 7


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = mlp()

    def forward(self, wide, narrow):
        return self.mlp(torch.cat([wide, narrow], 1))


def test_no_input_is_dropped():
    def loader(count, move=0):
        parts = torch.randn(count, 6), torch.randn(count, 2) + move, torch.zeros(count)
        return DataLoader(TensorDataset(*parts), 32)

    result = Detector(Pair()).fit(loader(500)).test(loader(100, torch.tensor([0, 2])))
    assert list(result.to_dict()["columns"]) == ["narrow[1]"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_quantised_layers_are_read():
    model = torch.ao.quantization.quantize_dynamic(mlp(), {nn.Linear})
    result = Detector(model).fit(torch.randn(500, 8)).test(torch.randn(100, 8) + 1)
    assert "0" in result.felt_in


def test_autocast_is_kept_for_the_model_alone(device, tmp_path):
    model, window, types = mlp().to(device), torch.randn(100, 8), set()
    model[0].register_forward_hook(lambda *call: types.add(call[2].dtype))
    with torch.autocast(device, torch.bfloat16):
        detector = Detector(model).fit(torch.randn(500, 8))
        inside = detector.test(window)
    detector.save(tmp_path / "a.lw")
    assert Detector.load(tmp_path / "a.lw", model).test(window).to_dict() == inside.to_dict()
    assert types == {torch.bfloat16}


def photos(count, scale=1):
    return [scale * torch.rand(3, 40 + at % 3 * 8, 56 - at % 2 * 16) for at in range(count)]


def test_an_object_detector_with_its_usual_loader():
    model = detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, min_size=64, max_size=96, rpn_post_nms_top_n_test=2
    )
    model.backbone.train()(torch.rand(8, 3, 64, 64))  # Untrained statistics would silence it.
    pairs = [(image, {"boxes": torch.zeros(0, 4)}) for image in photos(36)]
    loader = DataLoader(pairs, 4, collate_fn=lambda batch: tuple(zip(*batch, strict=True)))
    detector = Detector(model.eval()).fit(loader)
    assert detector.test(photos(12, 0.3)).shifted
    assert watched_evidence(detector, lambda: model(photos(5)))[1] == 5


def test_a_segmenter_with_masks_as_labels():
    model = segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    pairs = TensorDataset(torch.rand(40, 3, 32, 32), torch.zeros(40, 32, 32, dtype=torch.long))
    detector = Detector(model.eval()).fit(DataLoader(pairs, 8))
    assert detector.test(torch.rand(12, 3, 32, 32) / 3).shifted


def test_a_pipeline_and_a_sentence_transformer(tmp_path):
    text_model().save_pretrained(tmp_path)
    tokenizer().save_pretrained(tmp_path)
    pipeline = transformers.pipeline("text-classification", str(tmp_path), device="cpu")
    encoder = SentenceTransformer(str(tmp_path), device="cpu")
    for served, serve in (pipeline, pipeline), (encoder, encoder.encode):
        detector = Detector(served).fit(sentences(NEWS, 100, 0))
        assert detector.test(sentences(CHAT, 20, 0)).shifted
        assert watched_evidence(detector, lambda: serve(sentences(NEWS, 9, 1)))[1] == 9  # noqa: B023


class Graph:
    nodes = torch.zeros(3, 8)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([Graph()] * 30, "type Graph"),
        (torch.eye(30).to_sparse(), "sparse"),
        (np.zeros(30), "one-dimensional array"),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_type(data, message):
    with pytest.raises(InputError, match=message):
        Detector(mlp()).fit(data)


def test_a_huge_text_or_photo_is_read_in_part(writer, tmp_path):
    model, _, detector = writer
    tokens = []
    with model.transformer.wte.register_forward_hook(lambda _, x, y: tokens.append(x[0].numel())):
        assert detector.test(["the minister said " * 600_000]).size == 1
    assert sum(tokens) <= 2 * 8192
    Image.new("L", (10_000, 10_000), 90).save(tmp_path / "huge.jpg")
    sizes = []

    def scaled(image):
        sizes.append(image.width * image.height)
        return torch.rand(8)

    Detector(mlp(), processor=scaled).fit(torch.rand(40, 8)).test(tmp_path / "huge.jpg")
    assert 0 < max(sizes) < 2e7


SERVING = """
import transformers as hf

config = hf.ViTConfig(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=32)
hf.set_seed(0)
model, steps = hf.ViTForImageClassification(config), hf.ViTImageProcessor(size=32)
pipeline = hf.pipeline("image-classification", model, image_processor=steps, device="cpu")


def boxes():
    from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn as build

    hf.set_seed(0)
    return build(weights_backbone=None, min_size=48, max_size=64, rpn_post_nms_top_n_test=2)
"""


@pytest.mark.parametrize("name", ["pipeline", "boxes"])
def test_the_command_takes_a_pipeline_or_a_detector(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "serving.py").write_text(SERVING)
    for folder, images in ("usual", photos(30)), ("dark", photos(10, 0.2)):
        (tmp_path / folder).mkdir()
        for at, image in enumerate(images):
            to_pil_image(image).save(f"{folder}/{at}.png")
    assert CliRunner().invoke(main, f"fit usual --model serving.py:{name}").exit_code == 0
    assert "brightness" in CliRunner().invoke(main, f"check dark --model serving.py:{name}").stdout


def test_a_forward_may_name_types_that_only_a_type_checker_imports():
    class Typed(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = mlp()

        def forward(self, rows: NotImported):  # noqa: F821
            return self.layers(rows)

    detector = Detector(Typed()).fit(torch.randn(200, 8))
    assert detector.test(5 + torch.randn(20, 8)).shifted
