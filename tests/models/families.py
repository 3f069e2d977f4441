"""A small member of each family, for the tests that run over the whole registry."""

from cnnlab.models import create

# name: (the fields that reduce it, an odd image size that the paper's stem takes)
REDUCED = {
    "airbench94": ({"width": 1 / 8}, 19),
    "mlp": ({"width": 1 / 16}, 9),
    "convnet": ({"width": 1 / 4}, 11),
    "lenet5": ({}, 19),
    "cnn_c": ({"width": 1 / 8}, 13),
    "all_cnn_c": ({"width": 1 / 8}, 13),
    "alexnet": ({"width": 1 / 16}, 69),
    "alexnet_2012": ({"width": 1 / 16}, 69),
    "vgg11": ({"width": 1 / 16}, 45),
    "resnet18": ({"width": 1 / 8, "depths": (1, 1, 1)}, 21),
    "resnet50": ({"width": 1 / 16, "depths": (1, 1)}, 21),
    "resnet20": ({"width": 1 / 2, "depths": (1, 1)}, 9),
    "densenet121": ({"growth": 4, "depths": (2, 1)}, 21),
    "googlenet": ({"width": 1 / 16}, 37),
    "inception_v3": ({"width": 1 / 32}, 77),
}


def reduced(name, **fields):
    return create(name, **{"num_classes": 4} | REDUCED[name][0] | fields)


def odd_size(name):
    return REDUCED[name][1]
