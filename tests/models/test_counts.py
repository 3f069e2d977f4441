"""Parameters and MACs against the papers' tables and the figures that torchvision publishes."""

import pytest

from cnnlab.insight.cost import cost
from cnnlab.models import create

CIFAR, IMAGENET = (32, 32, 3), (224, 224, 3)
NO_AUXILIARY = {"auxiliary_weight": 0}


@pytest.mark.parametrize(
    ("name", "fields", "shape", "params", "million_macs"),
    [
        ("lenet5", {}, (32, 32, 1), 61_706, "0.42"),
        ("alexnet", {}, IMAGENET, 61_100_840, "714"),
        ("alexnet_2012", {}, (227, 227, 3), 60_965_224, "724"),
        ("vgg11", {}, IMAGENET, 132_863_336, "7609"),
        ("vgg13", {}, IMAGENET, 133_047_848, "11308"),
        ("vgg16", {}, IMAGENET, 138_357_544, "15470"),
        ("vgg19", {}, IMAGENET, 143_667_240, "19632"),
        ("resnet18", {}, IMAGENET, 11_689_512, "1814"),
        ("resnet34", {}, IMAGENET, 21_797_672, "3664"),
        ("resnet50", {}, IMAGENET, 25_557_032, "4089"),
        ("resnet101", {}, IMAGENET, 44_549_160, "7801"),
        ("resnet152", {}, IMAGENET, 60_192_808, "11514"),
        ("resnet18", {"stem": "small", "num_classes": 10}, CIFAR, 11_173_962, "555"),
        ("resnet20", {}, CIFAR, 269_722, "40.6"),
        ("resnet32", {}, CIFAR, 464_154, "68.9"),
        ("resnet56", {}, CIFAR, 853_018, "125.5"),
        ("resnet110", {}, CIFAR, 1_727_962, "252.9"),
        ("googlenet", NO_AUXILIARY, IMAGENET, 6_624_904, "1498"),
        ("googlenet", {}, IMAGENET, 13_004_888, "1498"),
        ("inception_v3", NO_AUXILIARY, (299, 299, 3), 23_834_568, "5713"),
        ("inception_v3", {}, (299, 299, 3), 27_161_264, "5713"),
        ("densenet121", {}, IMAGENET, 7_978_856, "2834"),
        ("densenet169", {}, IMAGENET, 14_149_480, "3360"),
        ("densenet201", {}, IMAGENET, 20_013_928, "4291"),
        ("densenet_bc100", {}, CIFAR, 769_162, "288"),
        ("airbench94", {}, CIFAR, 1_971_352, "118.1"),  # worked out from the paper's layers
        ("cnn_c", {}, CIFAR, 954_730, "228.3"),
        ("strided_cnn_c", {}, CIFAR, 954_730, "100.9"),
        ("convpool_cnn_c", {}, CIFAR, 1_369_738, "398.2"),
        ("all_cnn_c", {}, CIFAR, 1_369_738, "270.8"),
    ],
)
def test_published_counts(name, fields, shape, params, million_macs):
    counted = cost(create(name, **fields), shape)
    decimals = len(million_macs.partition(".")[2])
    assert (counted.params, f"{counted.macs / 1e6:.{decimals}f}") == (params, million_macs)


@pytest.mark.parametrize(
    ("letter", "base", "extended"), [("a", 839_242, 1_254_250), ("b", 885_610, 1_300_618)]
)
def test_all_cnn_models_a_and_b(letter, base, extended):
    families = ["cnn", "strided_cnn", "convpool_cnn", "all_cnn"]
    counts = [cost(create(f"{family}_{letter}"), CIFAR).params for family in families]
    assert counts == [base, base, extended, extended]
