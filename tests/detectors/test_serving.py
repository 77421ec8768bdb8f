"""A monitor is never silently blind, and never in the way."""

import copy
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from prometheus_client import CollectorRegistry
from support import mlp
from torch import nn

from layerwatch import Detector


@pytest.fixture
def served():
    model = mlp().eval()
    return model, Detector(model).fit(torch.randn(500, 8))


def shifted():
    return torch.randn(32, 8) + 5


def test_a_direct_call_of_forward_is_read(served):
    model, detector = served
    with detector.watch() as monitor:
        model.forward(shifted())
        assert (bool(monitor.alarm), monitor.examples, monitor.faults) == (True, 32, 0)
    assert vars(model).keys() == vars(mlp()).keys()


@pytest.mark.parametrize("before", [True, False])
@pytest.mark.parametrize("whole", [False, True], ids=["with_breaks", "fullgraph"])
def test_a_compiled_wrapper_is_read_or_reported(served, before, whole):
    model, detector = served
    torch.compiler.reset()
    compiled, rows = torch.compile(model, backend="eager", fullgraph=whole), shifted()
    expected = compiled(rows) if before else model(rows)
    with detector.watch() as monitor:
        assert torch.equal(compiled(rows), expected)
        assert (bool(monitor.alarm), bool(monitor.faults)) == (not whole, whole)
    assert torch.equal(compiled(rows), expected)


def test_traffic_that_cannot_be_read_is_reported_at_once(served, caplog):
    model, detector = served
    ways = {"Another Sequential": copy.deepcopy(model), "outside its forward": model.forward}
    for message, serve in ways.items():
        with detector.watch() as monitor:
            monitor.export_metrics(registry := CollectorRegistry())
            mlp(4)(torch.zeros(1, 4))
            assert monitor.faults == 0
            serve(shifted())
            assert message in caplog.text
            assert registry.get_sample_value("layerwatch_faults_total", {"model": "model"}) == 1
    assert not nn.modules.module._global_forward_pre_hooks


def test_saved_and_copied_models_carry_nothing_of_the_monitor(served):
    (model, detector), file, rows = served, io.BytesIO(), shifted()
    with detector.watch() as monitor:
        model(torch.randn(4, 8))
        torch.save(model, file)
        twin = copy.deepcopy(model)
        nn.init.zeros_(twin[2].weight)
        assert not torch.equal(twin(rows), model.forward(torch.randn(32, 8)))
        assert torch.equal(twin(rows), twin[2].bias.expand(32, -1))
        assert (monitor.examples, monitor.alarm, monitor.faults) == (36, None, 0)
    assert b"layerwatch" not in file.getvalue()
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert torch.equal(loaded(rows), model(rows))
    assert vars(loaded).keys() == vars(twin).keys() == vars(model).keys()


class Mirrored(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = mlp()

    def forward(self, rows, both=True):
        return self.net(rows) + (self.forward(-rows, False) if both else 0)


@pytest.mark.parametrize("build", [mlp, Mirrored])
def test_the_models_own_hooks_and_inner_calls_are_read_as_fit_read_them(build):
    model = build().eval()
    model.register_forward_pre_hook(lambda module, inputs: inputs[0] - 10)
    model.register_forward_hook(lambda module, inputs, output: 9 * output)
    with Detector(model).fit(torch.randn(900, 8) + 10).watch() as monitor:
        with pytest.raises(RuntimeError):
            model(torch.zeros(2, 5))
        for _ in range(30):
            model(torch.randn(20, 8) + 10)
        assert (monitor.alarm, monitor.examples, monitor.faults) == (None, 600, 0)


def test_a_watched_model_can_be_exported(served):
    (model, detector), rows = served, shifted()
    with detector.watch() as monitor:
        exported = torch.export.export(model, (rows,)).module()
        assert monitor.examples == 0
    assert torch.equal(exported(rows), model(rows))


def test_monitors_may_close_in_any_order(served):
    model, detector = served
    first, second = detector.watch(), detector.watch()
    model(torch.randn(3, 8))
    first.close()
    model(torch.randn(4, 8))
    torch.save(model, io.BytesIO())
    second.close()
    assert (first.examples, second.examples) == (3, 7)
    assert vars(model).keys() == vars(mlp()).keys()


def test_a_replica_runs_its_own_layers_and_is_read(served):
    model, detector = served
    with detector.watch() as monitor:
        replica = model._replicate_for_data_parallel()
        replica._modules["3"] = nn.Softmax(1)
        assert replica(torch.randn(5, 8)).sum().item() == pytest.approx(5)
        assert monitor.examples == 5


def test_clients_that_take_turns_are_all_read(served):
    model, detector = served
    traffic = torch.randn(60, 64, 8)
    traffic[::4, 1::4] += 9
    with detector.watch() as monitor:
        for batch in traffic:
            model(batch)
        assert monitor.alarm


SERVER = """
import os, threading, time, torch, support, layerwatch
from prometheus_client import CollectorRegistry, multiprocess

torch.manual_seed(0)
model = support.mlp().eval()
monitor = layerwatch.Detector(model).fit(torch.randn(3000, 8)).watch()
monitor.export_metrics()
model(torch.randn(10, 8))
threading.Thread(target=lambda: [monitor.state for _ in range(5000)]).start()
workers = []
for move in (0, 0, 5):
    if not (worker := os.fork()):
        torch.manual_seed(len(workers) + 1)
        for _ in range(20):
            model(torch.randn(500, 8) + move)
        monitor.close()
        os._exit(0)
    workers.append(worker)
assert [os.waitpid(worker, 0)[1] for worker in workers] == [0, 0, 0]
monitor.close()
multiprocess.MultiProcessCollector(registry := CollectorRegistry())
for name in ("examples_total", "alarms_total", "alarm", "faults_total"):
    print(registry.get_sample_value(f"layerwatch_{name}", {"model": "model"}))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_watch_and_their_metrics_add_up(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, "-c", SERVER],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)},
        timeout=120,
    )
    assert [float(value) for value in printed.split()] == [30_010, 1, 1, 0]
