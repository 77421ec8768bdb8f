import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import cnn
from torch import nn
from torchvision import models

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.activations.feed import open_reference
from layerwatch.activations.layers import block_taps, leaf_taps
from layerwatch.activations.network import Network
from layerwatch.activations.output_scores import OutputScores
from layerwatch.activations.sampled_outputs import SampledOutputs
from layerwatch.activations.sampling import Reservoir
from layerwatch.activations.sensors import read
from layerwatch.inputs.batch import Batch, rebatch


def opened(model, data):
    network = Network(model.eval())
    return network, open_reference(network, data)


def values(sensors, network, reference):
    with network.undisturbed(0):
        return torch.cat([read(sensors, network, reference.form, b) for b in reference.batches])


def test_a_layer_is_summarised_before_an_in_place_activation_overwrites_it():
    model, data = cnn(), torch.randn(5, 1, 16, 16)
    network, reference = opened(model, data)
    sensors = ChannelSummaries.plan(network, reference.form, reference.survey, ["3"])
    _, layer, softmax = values(sensors, network, reference).split(
        [w for _, w in sensors.sources], 1
    )
    variance, mean = torch.var_mean(model[:4](data), (2, 3), correction=0)
    torch.testing.assert_close(layer, torch.cat([mean, variance**0.25], 1), atol=2e-3, rtol=0)
    torch.testing.assert_close(softmax, model(data).softmax(1))


def test_sampled_outputs_are_the_layers_own_and_pruning_keeps_them():
    model, data = cnn().to(memory_format=torch.channels_last), torch.randn(5, 1, 16, 16)
    network, reference = opened(model, data)
    every = SampledOutputs.plan(leaf_taps(network, reference.survey), None, seed=0)
    expected = torch.cat([model[: depth + 1](data).flatten(1) for depth in range(len(model))], 1)
    columns = torch.tensor([0, 5, 900, expected.shape[1] - 1])
    torch.testing.assert_close(values(every, network, reference), expected)
    torch.testing.assert_close(
        values(every.keep(columns), *opened(model, data)), expected[:, columns]
    )


def test_a_resnet_is_read_at_its_stages():
    network, reference = opened(models.resnet18(), torch.rand(4, 3, 32, 32))
    layers = [tap.layer for tap in block_taps(network, reference.survey)]
    assert layers == ["conv1", "relu", "layer1", "layer2", "layer3", "layer4", "fc"]


def test_a_layer_that_mixes_examples_is_not_read():
    model = nn.Sequential(
        nn.Linear(4, 4), nn.BatchNorm1d(4, track_running_stats=False), nn.Linear(4, 2)
    )
    assert [tap.layer for tap in opened(model, torch.randn(9, 4))[1].survey.taps] == ["0"]


def test_odin_follows_its_formula():
    model, data = nn.Linear(4, 3), torch.randn(6, 4)
    network, reference = opened(model, data)
    sensors = OutputScores.plan(network, reference.form, reference.survey, ("odin",))
    softmax = (model(data) / 1000).softmax(1)
    slope = model.weight[softmax.argmax(1)] - softmax @ model.weight
    expected = (model(data + 0.0014 * slope.sign()).double() / 1000).log_softmax(1).amax(1)
    assert values(sensors, network, reference)[:, 0] == pytest.approx(expected.detach(), abs=2e-7)


def batches(widths_and_sizes):
    start = 0
    for width, size in widths_and_sizes:
        rows = torch.arange(start, start := start + size)
        yield Batch({"": rows[:, None].expand(-1, width)}, rows)


@given(
    st.lists(st.tuples(st.integers(1, 50), st.integers(1, 9)), min_size=1, max_size=90),
    st.integers(1, 12),
)
def test_rebatching_keeps_every_row_once(parts, size):
    result = list(rebatch(batches(parts), size))
    assert all(0 < len(b) <= size and torch.equal(b.tensors[""][:, 0], b.rows) for b in result)
    assert sorted(row for b in result for row in b.rows.tolist()) == list(
        range(sum(n for _, n in parts))
    )


@given(st.integers(1, 500))
def test_a_reservoirs_sample_is_spread_out_and_ignores_batching(size):
    def sample(step):
        reservoir = Reservoir(200, seed=3)
        for batch in next(batches([(1, 2000)])).split(step):
            reservoir.add(batch)
        return sorted(row for batch in reservoir.sample() for row in batch.rows.tolist())

    rows = sample(size)
    assert rows == sample(2000)
    assert len(rows) == 200
    assert 800 < rows[100] < 1200
