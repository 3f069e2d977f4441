"""Does the way of downsampling matter to the fastest known recipe for CIFAR-10?

The network and the Muon recipe of airbench (Jordan, arXiv 2404.00498): 94% in 200 steps. A trial is
so short that a GPU can afford many seeds. "tta accuracy" averages six views of each test image.
"""

from functools import partial

from cnnlab import Config, Experiment, Optimizer, Preset, muon
from cnnlab.data import Shift, six_views
from cnnlab.models import create
from cnnlab.presets import quick

AUGMENT = ("alternating_flip", Shift(2))
SMALL = {"dataset": "fashion_mnist_sample", "model.width": 0.25, "epochs": 4, "batch_size": 400}
SGD = {"name": "sgd", "momentum": 0.85}
OPTIMIZER = Optimizer(
    partial(muon, iterations=3, unit_filters=True),
    learning_rate=0.24,
    momentum=0.6,
    nesterov=True,
    schedule="one_cycle",
    warmup=0.0,  # a straight line down to zero
    groups={  # each loses 0.4% a step to its weight decay
        "*/bias": {**SGD, "learning_rate": 106, "weight_decay": 0.004 / 106},
        "head/kernel": {**SGD, "learning_rate": 1.66, "weight_decay": 0.004 / 1.66},
    },
)

experiment = Experiment(
    base=Config(
        model=create("airbench94"),
        dataset="cifar10",
        optimizer=OPTIMIZER,
        epochs=8,
        batch_size=2000,
        augment=AUGMENT,
        label_smoothing=0.2,
        test_transforms={"tta": six_views},
    ),
    variants={name: {"model.downsample": name} for name in ("max", "avg", "blur", "strided_conv")},
    presets={
        "quick": quick({**SMALL, "augment": AUGMENT}),
        "standard": Preset({}, seeds=10),
        "paper": Preset({}, seeds=50),
    },
)
