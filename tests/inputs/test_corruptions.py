from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from layerwatch.corruptions import images, tokens
from layerwatch.corruptions.draws import Draws
from layerwatch.detectors.corrupting import corrupt_batches
from layerwatch.inputs.batch import Batch
from layerwatch.inputs.form import InputForm
from layerwatch.inputs.text import Text

REWRITES = {rewrite.__name__ for rewrite in Text.rewrites}


def corrupted(data, names=None):
    clean = [Batch({"": data}, torch.arange(len(data)))]
    form = InputForm.of(clean, False, None, None)
    names = names or form.kind.suitable_corruptions()
    return names, list(corrupt_batches(clean, form, names, len(data), seed=0))


@pytest.mark.parametrize(
    "data",
    [
        torch.rand(20, 3, 17, 23),
        torch.rand(20, 16, 16),
        torch.randint(256, (20, 12, 12, 3), dtype=torch.uint8),
        torch.randn(20, 5),
        torch.randn(20, 30, 4).half(),
        torch.randint(5, (20, 30)),
    ],
    ids=["images", "no_channels", "bytes_last", "table", "signals", "tokens"],
)
def test_every_corruption_changes_the_data_and_keeps_its_form(data):
    names, batches = corrupted(data)
    assert {batch.corruption for batch in batches} == set(names) - REWRITES
    for batch in batches:
        values = batch.tensors[""]
        assert (values.shape[1:], values.dtype) == (data.shape[1:], data.dtype)
        assert values.isfinite().all()
        assert (values != data[batch.rows]).flatten(1).any(1).all()


def test_normalised_images_are_corrupted_as_their_pixels_are():
    pixels = torch.randint(256, (20, 3, 16, 16)) / 255
    mean, deviation = torch.tensor([[0.5, 0.4, 0.3], [0.2, 0.25, 0.3]]).view(2, 3, 1, 1)
    plain, normalised = (
        corrupted(x, ["noise"])[1][0].tensors[""] for x in (pixels, (pixels - mean) / deviation)
    )
    restored = (normalised * deviation + mean) * 255
    torch.testing.assert_close(restored, restored.round(), atol=1e-3, rtol=0)
    assert ((restored - plain * 255).abs() > 0.01).float().mean() < 0.001


def test_a_corruption_does_not_depend_on_the_others():
    data = torch.rand(20, 1, 16, 16)
    alone, among = corrupted(data, ["blur"])[1], corrupted(data, ["noise", "blur"])[1]
    assert torch.equal(alone[-1].tensors[""], among[-1].tensors[""])


def test_patch_swap_takes_one_square_from_one_other_image():
    data = torch.arange(30.0).view(-1, 1, 1, 1).expand(-1, 1, 16, 16)
    for own, image in enumerate(images.patch_swap(data, Draws(0))[:, 0]):
        changed = image != own
        assert len(image[changed].unique()) == 1
        assert changed.sum() == changed.any(0).sum() ** 2 == changed.any(1).sum() ** 2


@given(st.integers(0, 1000))
def test_token_shuffle_only_reorders_free_tokens(seed):
    ids = torch.arange(200).view(4, 50)
    free = Draws(seed).uniform(4, 50) < 0.8
    shuffled = tokens.token_shuffle(ids, free, Draws(seed + 1))
    assert torch.equal(shuffled.sort(1).values, ids)
    assert torch.equal(shuffled[~free], ids[~free])
    assert not torch.equal(shuffled, ids)


@given(st.text(max_size=60), st.integers(0, 99))
def test_rewrites_take_any_text_and_repeat_with_their_seed(text, seed):
    for rewrite in Text.rewrites:
        assert rewrite(text, Random(seed)) == rewrite(text, Random(seed))
