"""What differs between devices. Apple's GPU is emulated; the tests of CUDA need a real one."""

import copy
import time
from contextlib import nullcontext

import accelerate
import pytest
import torch
from apple_gpu import APPLE, AppleGpu
from hypothesis import given
from hypothesis import strategies as st
from support import CHAT, NEWS, cnn, mlp, sentences, text_model, tokenizer
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from layerwatch import Detector, InputError, robustness
from layerwatch.activations.devices import in_full_precision, seeded
from layerwatch.activations.taps import main_tensor
from layerwatch.corruptions.images import affine
from layerwatch.inputs.pooling import cell_means
from layerwatch.robustness.certificates.intervals import IntervalBounds
from layerwatch.robustness.certificates.rules import _TF32_ERROR, Rounding
from layerwatch.robustness.cleaning import images as cleaning

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@given(*[st.integers(1, 40)] * 2, *[st.integers(1, 5)] * 2)
def test_cell_means_are_adaptive_pooling(height, width, rows, columns):
    images = torch.rand(2, 3, height, width)
    expected = functional.adaptive_avg_pool2d(images, (rows, columns))
    assert torch.allclose(cell_means(images, rows, columns), expected, atol=1e-6)


def test_a_warp_fills_with_the_border_as_torch_does():
    images, move = torch.rand(6, 3, 9, 14), torch.rand(6, 2) - 0.5
    matrix = torch.cat([torch.eye(2).expand(6, 2, 2), 2 * move[:, :, None]], 2)
    grid = functional.affine_grid(matrix, images.shape, align_corners=False)
    expected = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    moved = affine(images, torch.zeros(6), torch.ones(6, 2), move, "border")
    assert torch.allclose(moved, expected, atol=1e-5)


def test_the_emulation_refuses_what_apples_gpu_refuses():
    with AppleGpu():
        images = torch.ones(1, 1, 7, 7).to(APPLE) * 2
        for fault in (
            images.double,
            images.numpy,
            lambda: images + torch.ones(7),
            lambda: functional.adaptive_avg_pool2d(images, 4),
        ):
            with pytest.raises((TypeError, RuntimeError), match="MPS|host|same device"):
                fault()
        assert images.cpu().double().numpy().sum() == 98


@pytest.mark.parametrize("method", ["default", "odin"])
def test_images_are_tested_watched_and_adapted_on_apples_gpu(method, digits):
    images = digits.images[:500].expand(-1, 3, -1, -1) / 255
    with AppleGpu() as gpu:
        model = cnn(3).eval().to(APPLE)
        labels = model(images[:300].to(APPLE)).argmax(1).cpu()
        detector = Detector(model, method=method).fit(images[:300], labels=labels)
        assert detector.test(1 - images[300:]).shifted
        if method == "default":
            detector.adapt(0.3 * images[300:])
            with detector.watch() as monitor:
                model((1 - images[300:]).to(APPLE))
                assert monitor.alarm
            assert monitor.last_fault is None
    assert gpu.calls > 500


def test_text_is_tested_on_apples_gpu():
    with AppleGpu():
        detector = Detector(text_model().to(APPLE), tokenizer=tokenizer())
        assert detector.fit(sentences(NEWS, 200, 0)).test(sentences(CHAT, 30, 1)).shifted


def test_certificates_on_apples_gpu_are_those_of_the_cpu():
    model, images = nn.Sequential(nn.Flatten(), mlp(16)), torch.rand(40, 1, 4, 4)
    labels = model(images).argmax(1)
    expected = robustness.certify(model, images, labels, 0.01)
    assert 0 < expected.sum() < 40
    with AppleGpu():
        assert torch.equal(robustness.certify(model.to(APPLE), images, labels, 0.01), expected)


def test_a_seed_fixes_the_devices_own_numbers_and_gives_them_back(device):
    def draw(seed):
        with seeded(seed, torch.empty(0, device=device).device):
            return torch.rand(4, device=device)

    torch.manual_seed(5)
    expected = torch.rand(4, device=device)
    torch.manual_seed(5)
    first = draw(1)
    assert torch.equal(torch.rand(4, device=device), expected)
    assert torch.equal(draw(1), first)
    assert not torch.equal(draw(2), first)


def test_cleaning_trains_on_the_device_that_is_named(digits, monkeypatch):
    used = set()
    monkeypatch.setattr(
        cleaning, "train", lambda model, *_, **__: used.add(next(model.parameters()).device)
    )
    with AppleGpu():
        some = digits[:300]
        robustness.clean_images(some.images, some.labels, faults=["wrong_label"], device="cpu:0")
    assert used == {APPLE}


def test_tf32_is_off_until_the_last_of_our_passes_ends():
    cudnn = torch.backends.cudnn
    first, second = (in_full_precision(torch.device("cuda")) for _ in range(2))
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert (cudnn.conv.fp32_precision, cudnn.allow_tf32) == ("ieee", False)
    assert (cudnn.conv.fp32_precision, cudnn.allow_tf32) == ("tf32", True)


def in_tf32(tensor):
    return (tensor.view(torch.int32) & -(2**13)).view(torch.float32)


@torch.no_grad()
def test_bounds_leave_room_for_tf32():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4)).eval()
    images, labels = torch.rand(200, 3, 8, 8), torch.zeros(200, dtype=torch.long)
    rounded = copy.deepcopy(model)
    for layer in (rounded[0], rounded[3]):
        layer.weight.copy_(in_tf32(layer.weight))
        layer.register_forward_pre_hook(lambda _, inputs: in_tf32(inputs[0].contiguous()))
    leads = (logits := rounded(images)) - logits[:, :1]
    exact = IntervalBounds(model).worst_logits(images, images, labels)
    roomy = IntervalBounds(model, Rounding(_TF32_ERROR, _TF32_ERROR))
    assert (leads > exact + 1e-5).any()
    assert (leads <= roomy.worst_logits(images, images, labels)).all()


@needs_cuda
@torch.no_grad()
def test_bounds_hold_what_cuda_computes():
    model = nn.Sequential(nn.Conv2d(64, 64, 3), nn.Flatten())
    images = torch.rand(64, 64, 16, 16)
    served = copy.deepcopy(model).cuda()(images.cuda()).cpu()
    bounds = IntervalBounds(model.double(), Rounding.on(torch.device("cuda")))
    lower, upper = bounds(images.double(), images.double())
    assert ((lower <= served) & (served <= upper)).all()


def spread(model, device, folder):
    """The first layer is offloaded, and the others are on the CPU and on `device`."""
    places = {name: device for name, _ in model.named_children()} | {"0": "disk", "1": "cpu"}
    return accelerate.dispatch_model(model, places, main_device=device, offload_dir=folder)


def test_a_model_with_offloaded_weights_is_the_same_model(device, tmp_path):
    model, rows = spread(mlp().eval(), device, tmp_path), torch.randn(600, 8)
    assert model[0].weight.is_meta
    detector = Detector(model).fit(rows[:500])
    detector.save(tmp_path / "d.lw")
    whole = Detector.load(tmp_path / "d.lw", mlp())
    assert whole.test(rows[500:]).p_value == pytest.approx(
        detector.test(rows[500:]).p_value, abs=0.05
    )
    with detector.watch() as monitor, torch.no_grad():
        model(5 + rows)
        assert monitor.alarm
    assert monitor.last_fault is None


def test_a_published_model_may_be_loaded_with_a_device_map(device, tmp_path):
    (whole := text_model("gpt2")).save_pretrained(tmp_path)
    places = {"transformer.h.1": "disk"}
    places |= {f"transformer.{name}": device for name in ("wte", "wpe", "drop", "h.0", "ln_f")}
    model = type(whole).from_pretrained(
        tmp_path, device_map=places | {"lm_head": device}, offload_folder=tmp_path / "offloaded"
    )
    assert any(weight.is_meta for weight in model.parameters())
    detector = Detector(model, tokenizer=tokenizer()).fit(sentences(NEWS, 200, 0))
    detector.save(tmp_path / "d.lw")
    assert detector.test(sentences(CHAT, 30, 1)).shifted
    assert not Detector.load(tmp_path / "d.lw", whole).test(sentences(NEWS, 30, 1)).shifted


def test_a_model_without_weights_is_refused_at_once():
    with pytest.raises(InputError, match="meta device"):
        Detector(mlp().to("meta")).fit(torch.randn(100, 8))


class TwoDevices(nn.Module):
    def __init__(self, second):
        super().__init__()
        self.embed, self.layer = nn.Embedding(40, 16), nn.Linear(16, 16).to(second)

    def forward(self, input_ids, attention_mask):
        return self.layer(self.embed(input_ids).to(self.layer.weight.device))


@pytest.mark.parametrize("second", [APPLE, pytest.param("cuda", marks=needs_cuda)])
def test_layers_may_lie_on_several_devices(second):
    with AppleGpu():
        model, words = TwoDevices(second).eval(), tokenizer()
        detector = Detector(model, tokenizer=words, layers=["embed", "layer"])
        assert detector.fit(sentences(NEWS, 200, 0)).test(sentences(CHAT, 30, 1)).shifted


def test_a_packed_output_is_read_without_waiting_for_the_device(device):
    steps, lengths = torch.randn(4, 6, 3, device=device), torch.tensor([2, 6, 1, 4])
    packed = pack_padded_sequence(steps, lengths, batch_first=True, enforce_sorted=False)
    expected = pad_packed_sequence(packed, batch_first=True)[0]
    try:
        if device == "cuda":
            torch.cuda.set_sync_debug_mode("error")
        padded, real = main_tensor(packed)
    finally:
        if device == "cuda":
            torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(padded, expected)
    assert torch.equal(real.cpu(), torch.arange(6) < lengths[:, None])


@pytest.fixture
def on_cuda():
    model = mlp().eval().cuda()
    return model, Detector(model).fit(torch.randn(1000, 8))


@needs_cuda
@torch.no_grad()
def test_traffic_on_another_stream_is_read_once_it_is_there(on_cuda):
    (model, detector), stream = on_cuda, torch.cuda.Stream()
    clean, shifted = (move + torch.randn(64, 8).cuda() for move in (0, 6))
    with detector.watch(share=1) as monitor:
        for batch, alarmed in ((clean, False), (shifted, True)):
            with torch.cuda.stream(stream):
                torch.cuda._sleep(5 * 10**8)
                model(batch)
            assert bool(monitor.alarm) == alarmed
    assert monitor.last_fault is None


@needs_cuda
@torch.no_grad()
def test_recording_a_graph_is_reported_and_not_spoilt(on_cuda):
    (model, detector), graph = on_cuda, torch.cuda.CUDAGraph()
    rows = torch.randn(64, 8).cuda()
    with detector.watch() as monitor:
        expected = model(rows)
        with torch.cuda.graph(graph):
            output = model(rows)
            time.sleep(1.5)  # The monitor's own thread turns to what is pending.
        graph.replay()
        assert torch.equal(output, expected)
        assert (monitor.examples, monitor.faults) == (64, 1)
        assert "CUDA graph" in str(monitor.last_fault)


@torch.no_grad()
def test_nothing_is_read_or_judged_while_an_emulated_graph_is_recorded(monkeypatch):
    model, recording = mlp().eval(), False
    detector = Detector(model).fit(torch.randn(300, 8))
    with detector.watch() as monitor, monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_initialized", lambda: True)
        patch.setattr(torch.cuda, "current_stream", object)
        patch.setattr(torch.cuda, "stream", nullcontext)
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: recording)
        model(torch.randn(64, 8))
        recording = True
        model(torch.randn(64, 8))
        assert (monitor.examples, monitor.faults) == (0, 1)
        recording = False
        assert monitor.examples == 64
    assert "CUDA graph" in str(monitor.last_fault)
