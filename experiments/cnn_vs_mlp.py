"""What do local connections and shared weights each bring?

A dense, a locally connected and a convolutional network with the same number of parameters. They
train without augmentation, and are also tested on images that are moved by three pixels.
"""

import jax.numpy as jnp
from jax import Array

from cnnlab import Config, Experiment, Optimizer
from cnnlab.models import create
from cnnlab.presets import quick, standard

CONVNET = create("convnet", convs=1, channels=16)


def shifted(images: Array) -> Array:
    return jnp.pad(images, ((0, 0), (3, 0), (3, 0), (0, 0)), mode="edge")[:, :-3, :-3]


experiment = Experiment(
    base=Config(
        model=CONVNET,
        optimizer=Optimizer("adamw", 3e-3, weight_decay=0.05, schedule="one_cycle"),
        match="params",
        test_transforms={"shifted": shifted},
    ),
    variants={
        "dense": {"model": create("mlp")},
        "local": {"model.connectivity": "local"},
        "convolutional": {},
    },
    comparisons=[("local", "dense"), ("convolutional", "local")],
    presets={"quick": quick({"epochs": 6}, seeds=5), "standard": standard({"augment": ()})},
)
