"""The short names: the 27 backbones of Katiyar and Borgohain, and VGG-16 for Gu et al.

The sizes are written out so that listing them needs no torch. A test builds each to check them.
"""

from typing import Literal, NamedTuple

Source = Literal["timm", "torchvision", "pretrainedmodels", "transformers", "plugin"]


class Listed(NamedTuple):
    """At `size` pixels, the feature map is `side` × `side` × `width`."""

    source: Source
    tag: str  # pinned, since a library may change a network's default weights
    parameters: int
    size: int
    side: int
    width: int
    pooled_width: int

    def regions(self, grid: int) -> int:
        return min(self.side, grid) ** 2


V1 = "IMAGENET1K_V1"
CATALOGUE = {
    "squeezenet1_0": Listed("torchvision", V1, 1_248_424, 224, 13, 512, 512),
    "shufflenet_v2_x1_0": Listed("torchvision", V1, 2_278_604, 224, 7, 1024, 1024),
    "mobilenet_v2": Listed("torchvision", V1, 3_504_872, 224, 7, 1280, 1280),
    "mnasnet1_0": Listed("torchvision", V1, 4_383_312, 224, 7, 1280, 1280),
    "densenet121": Listed("timm", "tv_in1k", 7_978_856, 224, 7, 1024, 1024),
    "resnet18": Listed("timm", "a1_in1k", 11_689_512, 224, 7, 512, 512),
    "googlenet": Listed("torchvision", V1, 13_004_888, 224, 7, 1024, 1024),
    "densenet169": Listed("timm", "tv_in1k", 14_149_480, 224, 7, 1664, 1664),
    "densenet201": Listed("timm", "tv_in1k", 20_013_928, 224, 7, 1920, 1920),
    "resnet34": Listed("timm", "tv_in1k", 21_797_672, 224, 7, 512, 512),
    "resnet50": Listed("timm", "a1_in1k", 25_557_032, 224, 7, 2048, 2048),
    "densenet161": Listed("timm", "tv_in1k", 28_681_000, 224, 7, 2208, 2208),
    "inception_v4": Listed("timm", "tf_in1k", 42_679_816, 299, 8, 1536, 1536),
    "resnet101": Listed("timm", "tv_in1k", 44_549_160, 224, 7, 2048, 2048),
    "inception_resnet_v2": Listed("timm", "tf_in1k", 55_843_464, 299, 8, 1536, 1536),
    "resnet152": Listed("timm", "tv_in1k", 60_192_808, 224, 7, 2048, 2048),
    "alexnet": Listed("torchvision", V1, 61_100_840, 224, 6, 256, 4096),
    "dpn131": Listed("timm", "mx_in1k", 79_254_504, 224, 7, 2688, 2688),
    "nasnetalarge": Listed("timm", "tf_in1k", 88_753_150, 331, 11, 4032, 4032),
    "resnext101_32x8d": Listed("timm", "tv_in1k", 88_791_336, 224, 7, 2048, 2048),
    "polynet": Listed("pretrainedmodels", "imagenet", 95_366_600, 331, 9, 2048, 2048),
    "legacy_senet154": Listed("timm", "in1k", 115_088_984, 224, 7, 2048, 2048),
    "wide_resnet101_2": Listed("timm", "tv_in1k", 126_886_696, 224, 7, 2048, 2048),
    "vgg11_bn": Listed("timm", "tv_in1k", 132_868_840, 224, 7, 512, 4096),
    "vgg13_bn": Listed("timm", "tv_in1k", 133_053_736, 224, 7, 512, 4096),
    "vgg16": Listed("timm", "tv_in1k", 138_357_544, 224, 7, 512, 4096),
    "vgg16_bn": Listed("timm", "tv_in1k", 138_365_992, 224, 7, 512, 4096),
    "vgg19_bn": Listed("timm", "tv_in1k", 143_678_248, 224, 7, 512, 4096),
}

# ImageNet top-5 error at the weights' own input size. It belongs to the tag, not to the network.
# From timm's results-imagenet.csv, and for PolyNet the README of pretrainedmodels. torchvision's
# weights carry their own figures.
TOP5_ERROR = {
    "densenet121.tv_in1k": 7.842,
    "densenet161.tv_in1k": 6.344,
    "densenet169.tv_in1k": 7.024,
    "densenet201.tv_in1k": 6.520,
    "dpn131.mx_in1k": 5.292,
    "inception_resnet_v2.tf_in1k": 4.688,
    "inception_v4.tf_in1k": 5.018,
    "legacy_senet154.in1k": 4.498,
    "mobilenetv3_large_100.ra_in1k": 7.462,
    "mobilenetv3_small_100.lamb_in1k": 12.364,
    "nasnetalarge.tf_in1k": 3.934,
    "polynet.imagenet": 4.376,
    "resnet18.a1_in1k": 9.914,
    "resnet18.tv_in1k": 10.918,
    "resnet34.tv_in1k": 8.578,
    "resnet50.a1_in1k": 5.402,
    "resnet50.tv_in1k": 7.134,
    "resnet101.tv_in1k": 6.448,
    "resnet152.tv_in1k": 5.954,
    "resnext101_32x8d.tv_in1k": 5.470,
    "vgg11_bn.tv_in1k": 10.198,
    "vgg13_bn.tv_in1k": 9.628,
    "vgg16.tv_in1k": 9.602,
    "vgg16_bn.tv_in1k": 8.510,
    "vgg19_bn.tv_in1k": 8.152,
    "vit_tiny_patch16_224.augreg_in21k_ft_in1k": 7.156,
    "wide_resnet101_2.tv_in1k": 5.688,
}
