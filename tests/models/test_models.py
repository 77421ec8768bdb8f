from dataclasses import replace

import pytest
import safetensors.torch
import timm
import torch
from torchvision import models

from layerwatch import InputError
from layerwatch.models import training
from layerwatch.models.loading import load_model
from layerwatch.models.resnet import resnet18, resnet18_like
from layerwatch.models.training import Training, predict, trained_resnet


@pytest.mark.parametrize("shape", [(28, 28), (32, 64), (70, 70)])
def test_resnet18_computes_what_torchvisions_does(shape):
    theirs, ours = models.resnet18(num_classes=10).eval(), resnet18().eval()
    assert not ours.load_state_dict(theirs.state_dict(), strict=False).unexpected_keys
    images = torch.rand(2, 3, *shape)
    torch.testing.assert_close(ours(images), theirs(images), atol=1e-4, rtol=1e-4)


def test_training_learns_and_is_reused_only_while_nothing_changes(digits, tmp_path, monkeypatch):
    settings, cpu = (
        Training(width=8, epochs=3, batch_size=64, learning_rate=0.1),
        torch.device("cpu"),
    )
    weights = trained_resnet(digits[:1000], settings, tmp_path, cpu)
    unseen = digits[1000:1500]
    assert (predict(resnet18_like(weights), unseen.images) == unseen.labels).float().mean() > 0.7

    trained = []
    monkeypatch.setattr(training, "train", lambda model, data, settings: trained.append(settings))
    torch.testing.assert_close(trained_resnet(digits[:1000], settings, tmp_path, cpu), weights)
    assert not trained
    trained_resnet(digits[:1000], replace(settings, weight_decay=0), tmp_path, cpu)
    trained_resnet(digits[1:1001], settings, tmp_path, cpu)
    assert len(trained) == 2


@pytest.mark.parametrize(
    ("name", "build"),
    [("torchvision:squeezenet1_1", models.get_model), ("timm:test_resnet", timm.create_model)],
)
def test_a_named_model_takes_the_users_weights(name, build, tmp_path):
    state = build(name.partition(":")[2], num_classes=3).state_dict()
    path = tmp_path / "weights.safetensors"
    safetensors.torch.save_file({f"module.{key}": value for key, value in state.items()}, path)
    loaded = load_model(name, path, {"num_classes": 3})
    torch.testing.assert_close(loaded.model.state_dict(), state)
    assert loaded.preparation.size >= 160
    with pytest.raises(InputError, match="do not fit"):
        load_model(name, path)


def test_no_images_to_train_on_is_named(digits, tmp_path):
    with pytest.raises(InputError, match="at least 256 images, not 0"):
        trained_resnet(digits[:0], Training(), tmp_path, torch.device("cpu"))
