"""ResNet-18 (He et al., 2016) of any width, with torchvision's layer names."""

from collections import OrderedDict
from collections.abc import Mapping

import torch
from torch import nn
from torchvision.models.resnet import BasicBlock


class Standardize(nn.Module):
    """Lets a network take pixels from 0 to 1."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, mean: torch.Tensor, deviation: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean.view(-1, 1, 1))
        self.register_buffer("deviation", deviation.view(-1, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        standard = (images - self.mean) / self.deviation
        return standard.contiguous(memory_format=torch.channels_last)


class SmallMapConv(nn.Conv2d):
    """A padded 3x3 convolution that skips the padding on maps of up to 2x2.

    Small images reach the last stages that small, where it halves a CPU's training time.
    """

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        height, width = maps.shape[2:]
        if max(height, width) > 2:
            return super().forward(maps)
        rows, columns = range(0, height, self.stride[0]), range(0, width, self.stride[1])
        kernel = self.weight.permute(0, 2, 3, 1)
        taps = [
            kernel[:, 1 - y : 1 - y + height, 1 - x : 1 - x + width] for y in rows for x in columns
        ]
        flat = maps.permute(0, 2, 3, 1).flatten(1) @ torch.cat(taps).flatten(1).T
        return flat.view(len(maps), len(rows), len(columns), -1).permute(0, 3, 1, 2)


def _block(inputs: int, outputs: int, stride: int) -> nn.Module:
    shortcut = None
    if stride != 1:
        shortcut = nn.Sequential(
            nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        )
    block: nn.Module = BasicBlock(inputs, outputs, stride, shortcut)
    block.conv1 = SmallMapConv(inputs, outputs, 3, stride, 1, bias=False)
    block.conv2 = SmallMapConv(outputs, outputs, 3, 1, 1, bias=False)
    return block


def _stage(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return nn.Sequential(_block(inputs, outputs, stride), _block(outputs, outputs, 1))


def resnet18(channels: int = 3, classes: int = 10, width: int = 64) -> nn.Module:
    """Build an untrained network; `width=64` is the published one."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        standardize=Standardize(torch.zeros(channels), torch.ones(channels)),
        conv1=nn.Conv2d(channels, width, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(width),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=_stage(width, width, 1),
        layer2=_stage(width, 2 * width, 2),
        layer3=_stage(2 * width, 4 * width, 2),
        layer4=_stage(4 * width, 8 * width, 2),
        avgpool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(8 * width, classes),
    )
    return nn.Sequential(layers).to(memory_format=torch.channels_last)


def resnet18_like(weights: Mapping[str, torch.Tensor]) -> nn.Module:
    """The network that these weights belong to, with them loaded."""
    width, channels = weights["conv1.weight"].shape[:2]
    model = resnet18(channels, len(weights["fc.bias"]), width)
    model.load_state_dict(weights)
    return model.eval()
