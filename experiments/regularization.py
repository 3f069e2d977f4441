"""What do dropout and normalization add, alone and together?

There is no augmentation, so that the network can overfit. The validation curves show when it does.
"""

from cnnlab import Config, Experiment, Optimizer
from cnnlab.models import create
from cnnlab.presets import quick, standard

SMALL = {"model.convs": 1, "model.channels": 16, "train_examples": 1500, "epochs": 12}

experiment = Experiment(
    base=Config(
        model=create("convnet"),
        optimizer=Optimizer("adamw", 3e-3, schedule="one_cycle"),
        validation_fraction=0.1,
    ),
    factors={
        "dropout": {
            "no_dropout": {},
            "dropout": {"model.dropout": 0.5, "model.spatial_dropout": 0.1},
        },
        "norm": {"no_norm": {}, **{n: {"model.norm": n} for n in ("batch", "layer", "group")}},
    },
    comparisons=[
        *((f"no_dropout+{norm}", "no_dropout+no_norm") for norm in ("batch", "layer", "group")),
        *((f"dropout+{norm}", f"no_dropout+{norm}") for norm in ("no_norm", "batch")),
    ],
    presets={
        "quick": quick(SMALL),
        "standard": standard({"model.stages": 3, "model.channels": 64, "augment": ()}),
    },
)
