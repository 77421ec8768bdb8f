import copy
import runpy
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from project_support import ROOT
from prometheus_client import CollectorRegistry
from support import CHAT, NEWS, cnn, mlp, sentences, text_model, tokenizer
from torch.utils._python_dispatch import TorchDispatchMode

from layerwatch import Detector, InputError
from layerwatch.storage.archive import archive_bytes


@pytest.fixture(scope="module")
def watched():
    model = mlp().eval()
    reference = torch.randn(2000, 8, generator=torch.Generator().manual_seed(3))
    return model, Detector(model).fit(reference, labels=model(reference).argmax(1))


def serve(model, examples, size=64):
    with torch.no_grad():
        for batch in examples.split(size):
            model(batch)


@pytest.mark.parametrize("clean", [100, 200_000])
def test_a_gross_shift_alarms_within_twenty_examples_however_long_the_calm(watched, clean):
    model, detector = watched
    with detector.watch(1e6) as monitor:
        serve(model, torch.randn(clean, 8), 2000)
        assert not monitor.alarm
        serve(model, 6 + torch.randn(20, 8), 1)
        alarm = monitor.alarm
    assert clean <= alarm.at < clean + 20
    assert abs(alarm.began - clean) < 20
    assert min(alarm.suspects[:5]) >= clean
    assert max(alarm.layers.values()) > 3
    assert monitor.examples == clean + 20


@pytest.mark.parametrize(
    "moved",
    [torch.linspace(0, 1, 3000), 3.0 * (torch.arange(3000) % 10 == 0)],
    ids=["gradual", "a_tenth"],
)
def test_quieter_shifts_are_caught(watched, moved):
    model, detector = watched
    with detector.watch() as monitor:
        serve(model, torch.randn(3000, 8) + moved[:, None])
        assert monitor.alarm


def test_outputs_and_gradients_stay_and_the_hooks_go(digits, device):
    model, images = cnn().eval().to(device), (digits.images / 255).to(device)
    detector, expected = Detector(model).fit(images[:600]), model(images[600:700])
    with detector.watch() as monitor:
        assert torch.equal(model(images[600:700]), expected)
        model(images[700:800]).sum().backward()
        detector.test(1 - images[:50])
        assert (monitor.examples, monitor.alarm) == (200, None)
        with torch.inference_mode(), torch.autocast(device):
            model(1 - images[800:820])
        assert monitor.alarm.previews[0].shape == (28, 28, 1)
        copy.deepcopy(model)
    assert monitor.faults == 0
    assert not any(one._forward_hooks or one._forward_pre_hooks for one in model.modules())


def test_no_batch_reads_a_value_back_from_the_device(watched):
    model, detector = watched
    used = set()

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            used.add(operation.__name__.partition(".")[0])
            return operation(*args, **(kwargs or {}))

    with detector.watch(), Spy():
        serve(model, torch.randn(640, 8))
    assert "sum" in used
    assert not used & {"_local_scalar_dense", "nonzero", "equal", "index", "lift_fresh"}


@pytest.mark.parametrize("kind", ["bert", "t5"])
def test_text_is_watched_under_any_padding(kind):
    model, words = text_model(kind).eval(), tokenizer()
    detector = Detector(model, tokenizer=words).fit(sentences(NEWS, 600, 0))

    def call(lines):
        inputs = words(lines, padding=True, return_tensors="pt", return_token_type_ids=False)
        if kind == "t5":
            return model.generate(**inputs, max_new_tokens=2, decoder_start_token_id=0)
        return model(inputs["input_ids"], inputs["attention_mask"])

    with detector.watch() as monitor:
        for seed in range(1, 20):
            call(sentences(NEWS, 10, seed))
        assert not monitor.alarm
        call(sentences(CHAT, 20, 1))
        assert set(monitor.alarm.previews[0].split()) <= {*CHAT, "[CLS]", "[SEP]"}
    assert (monitor.examples, monitor.faults) == (210, 0)


def test_faults_are_reported_and_never_raised(watched, digits):
    model, detector = watched
    with detector.watch(on_alarm=lambda alarm: 1 / 0) as monitor:
        assert model(torch.full((3, 8), torch.nan)).isnan().all()
        assert monitor.faults == 1
        assert "Row 0 gives NaN" in str(monitor.last_fault)
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            model(torch.zeros(2, 5))
        model(torch.zeros(0, 8))
        model(torch.zeros(8))
        model(9 + torch.randn(20, 8))
        assert monitor.alarm
        assert isinstance(monitor.last_fault, ZeroDivisionError)
    training = cnn()
    with Detector(training).fit(digits.images[:100] / 255).watch() as monitor:
        training(digits.images[100:200] / 255)
        assert "training mode" in str(monitor.last_fault)


def test_the_callback_comes_once_even_if_nobody_asks_and_reset_rearms(watched):
    model, detector = watched
    alarms, called = [], threading.Event()
    with detector.watch(on_alarm=lambda alarm: (alarms.append(alarm), called.set())) as monitor:
        model(9 + torch.randn(20, 8))
        assert called.wait(30)
        serve(model, 9 + torch.randn(2000, 8))
        monitor.reset()
        serve(model, torch.randn(500, 8))
        assert (monitor.alarm, len(alarms)) == (None, 1)
        model(9 + torch.randn(20, 8))
    assert alarms[1].at >= 2520


def test_threads_lose_and_mix_nothing(watched):
    model, detector = watched
    batches = [torch.randn(1 + index % 9, 8) for index in range(900)]
    with detector.watch(1e7) as monitor, ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda batch: (model(batch), time.sleep(0), monitor.alarm), batches))
    assert (monitor.state.read, monitor.faults, monitor.alarm) == (4500, 0, None)


def test_state_is_bounded_and_resumes_exactly(watched, tmp_path, table_detector):
    model, detector = watched
    stream, sizes = torch.randn(24_000, 8), []
    stream[19_990:] += 0.5
    with detector.watch(share=1) as whole:
        serve(model, stream, 100)
    for index, part in enumerate(stream.split([2000, 18_000, 4000])):
        with detector.watch(share=1, resume=tmp_path / "state.lw" if index else None) as monitor:
            serve(model, part, 100)
            monitor.save(tmp_path / "state.lw")
            sizes.append(len(archive_bytes(monitor.state)))
    assert (monitor.alarm.at, monitor.alarm.began) == (whole.alarm.at, whole.alarm.began)
    assert sizes[1] < 1.05 * sizes[0]
    with detector.watch(resume=tmp_path / "state.lw") as again:
        assert again.alarm.at == whole.alarm.at
    with pytest.raises(InputError, match="another detector"):
        table_detector.watch(resume=tmp_path / "state.lw")


def test_prometheus_sees_two_models(watched, table_detector):
    (model, detector), registry = watched, CollectorRegistry()
    with detector.watch() as first, table_detector.watch() as second:
        first.export_metrics(registry, "first")
        second.export_metrics(registry, "second")
        model(9 + torch.randn(30, 8))

        def read(name, model="first"):
            return registry.get_sample_value(f"layerwatch_{name}", {"model": model})

        assert (read("examples_total"), read("alarm"), read("alarm", "second")) == (30, 1, 0)
        assert read("estimated_accuracy") == first.estimated_accuracy
        assert read("estimated_accuracy", "second") is None


def test_a_model_compiled_beforehand_is_seen():
    model = torch.compile(mlp().eval(), backend="eager")
    detector = Detector(model).fit(torch.randn(500, 8))
    model(torch.randn(20, 8))
    with detector.watch() as monitor:
        model(9 + torch.randn(20, 8))
        assert monitor.alarm


@pytest.mark.parametrize(
    "setting", [{"false_alarm_every": 0.05}, {"block": 0}, {"share": 25}, {"tolerance": 2}]
)
def test_a_bad_setting_is_named(watched, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        watched[1].watch(**setting)


def test_the_example_server_raises_its_alarm(capsys):
    runpy.run_path(str(ROOT / "examples/model_server.py"))["main"](port=0, demonstrate=True)
    clean, shifted = capsys.readouterr().out.split("Sending noisy digits")
    assert 'layerwatch_alarm{model="digits"} 0.0' in clean
    assert 'layerwatch_harmful{model="digits"} 1.0' in shifted
