"""How do sigmoid, ReLU and leaky ReLU differ in a deep network without normalization?

Beside accuracy: how the gradient's length changes with depth, and how many units never fire.
"""

from cnnlab import Config, Experiment, Optimizer
from cnnlab.metrics import dead_units, gradient_norm
from cnnlab.models import create
from cnnlab.presets import quick, standard

experiment = Experiment(
    base=Config(
        model=create("convnet", convs=2, stages=3),
        optimizer=Optimizer("adamw", 3e-3, schedule="one_cycle"),
        metrics={"gradient_norm": gradient_norm, "dead_units": dead_units},
    ),
    variants={name: {"model.activation": name} for name in ("relu", "leaky_relu", "sigmoid")},
    presets={
        "quick": quick({"model.channels": 8, "epochs": 5}, seeds=5),
        "standard": standard({"model.channels": 64, "optimizer.learning_rate": 1e-3}),
    },
)
