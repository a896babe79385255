"""Fit torchvision's networks to small images: the first layers keep the resolution, and the last are small."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

from dlqa_core.models.for_images import KnownArchitecture

# Beyond this, images get the stem that was made for ImageNet.
_LARGEST_SMALL_SIDE = 64


def _untrained(name: str, **options: Any) -> Any:
    from torchvision.models import get_model  # importing it takes seconds

    return get_model(name, weights=None, **options)


def _stem(shape: Sequence[int], usual: nn.Conv2d, pool: nn.Module) -> tuple[nn.Module, nn.Module]:
    """Return the first convolution, and the pooling after it, that suit images of this shape."""
    if max(shape[1:]) > _LARGEST_SMALL_SIDE:
        return nn.Conv2d(shape[0], usual.out_channels, 7, 2, 3, bias=False), pool
    return nn.Conv2d(shape[0], usual.out_channels, 3, padding=1, bias=False), nn.Identity()


@dataclass(frozen=True, kw_only=True)
class ResNet18(KnownArchitecture):
    """ResNet-18 is torchvision's network, with a 3x3 first convolution and no pooling after it.

    Images of over 64 pixels a side keep the original first convolution and pooling.
    """

    name = "resnet18"
    paper = "He et al. 2016"

    def module(self, shape: Sequence[int], classes: int) -> nn.Module:
        network = _untrained(self.name, num_classes=classes)
        network.conv1, network.maxpool = _stem(shape, network.conv1, network.maxpool)
        return network


class ResNet34(ResNet18):
    """ResNet-34 is like resnet18, with 34 layers."""

    name = "resnet34"


class ResNet50(ResNet18):
    """ResNet-50 is like resnet18, with 50 layers in bottleneck blocks."""

    name = "resnet50"


@dataclass(frozen=True, kw_only=True)
class Vgg11(KnownArchitecture):
    """VGG-11 is torchvision's network with batch normalisation, and one dense layer in place of three."""

    name = "vgg11"
    paper = "Simonyan and Zisserman 2015"
    smallest_side = 32

    def module(self, shape: Sequence[int], classes: int) -> nn.Module:
        from torchvision.models import vgg

        # Not the whole network, whose dense layers have over 100 million weights.
        features = vgg.make_layers(vgg.cfgs[{"vgg11": "A", "vgg13": "B", "vgg16": "D"}[self.name]], batch_norm=True)
        features[0] = nn.Conv2d(shape[0], features[0].out_channels, 3, padding=1)
        return nn.Sequential(features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, classes))


class Vgg13(Vgg11):
    """VGG-13 is like vgg11, with 10 convolutions."""

    name = "vgg13"


class Vgg16(Vgg11):
    """VGG-16 is like vgg11, with 13 convolutions."""

    name = "vgg16"


@dataclass(frozen=True, kw_only=True)
class DenseNet121(KnownArchitecture):
    """DenseNet-121 is torchvision's network, with a 3x3 first convolution and no pooling after it."""

    name = "densenet121"
    paper = "Huang et al. 2017"
    smallest_side = 8

    def module(self, shape: Sequence[int], classes: int) -> nn.Module:
        network = _untrained(self.name, num_classes=classes)
        features = network.features
        features.conv0, features.pool0 = _stem(shape, features.conv0, features.pool0)
        return network


class DenseNet169(DenseNet121):
    """DenseNet-169 is like densenet121, with 169 layers."""

    name = "densenet169"
