"""How do sigmoid, ReLU and leaky ReLU differ in a deep network without normalization?

Beside accuracy: how the gradient's length changes with depth, and how many units never fire.
"""

from cnnlab import Config, Experiment, Optimizer
from cnnlab.metrics import DeadUnits, GradientNorm
from cnnlab.models import create
from cnnlab.presets import quick, standard

experiment = Experiment(
    base=Config(
        model=create("convnet", convs=2, stages=3),
        optimizer=Optimizer("adamw", 3e-3, schedule="one_cycle"),
        metrics={
            "initial_gradient_norm": GradientNorm(before_training=True),
            "final_gradient_norm": GradientNorm(),
            "dead_units": DeadUnits(),
        },
    ),
    variants={name: {"model.activation": name} for name in ("relu", "leaky_relu", "sigmoid")},
    presets={
        "quick": quick({"model.channels": 8, "epochs": 4}, seeds=5),
        "standard": standard({"model.channels": 64, "optimizer.learning_rate": 1e-3}),
    },
)
