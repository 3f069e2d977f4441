"""The recipes that the shipped experiments share. Your own can use them too."""

from cnnlab.study.experiment import Overrides, Preset
from cnnlab.training.optimizer import Optimizer

ONE_CYCLE = Optimizer("sgd", 0.1, nesterov=True, weight_decay=5e-4, schedule="one_cycle")

ALL_CNN_SOURCE = "Springenberg et al., 2015: CIFAR-10, no augmentation, 350 epochs, one run each"
ALL_CNN_MODERN = {"model.norm": "batch", "model.dropout": 0.0, "model.input_dropout": 0.0}
ALL_CNN_PAPER = Preset(
    {
        "dataset": "cifar10",
        "preprocess": "zca",
        "model.class_relu": True,
        "optimizer": Optimizer(
            "sgd",
            learning_rate=(0.25, 0.1, 0.05, 0.01),
            weight_decay=1e-3,
            schedule="step",
            milestones=(200 / 350, 250 / 350, 300 / 350),
        ),
        "epochs": 350,
    },
    seeds=3,
    note="The paper's recipe, with its search over four learning rates for each network.\n"
    "`--set optimizer.learning_rate=0.05` skips the search.",
)


def quick(overrides: Overrides, seeds: int = 3) -> Preset:
    """Minutes on a laptop, on the bundled images and without augmentation."""
    note = (
        "This is a demonstration, with small networks and a short training on a sample of "
        "Fashion-MNIST.\nFor an answer, run `--preset standard` (CIFAR-10) on a GPU or TPU."
    )
    return Preset({"augment": (), "batch_size": 64, **overrides}, seeds, note)


def standard(overrides: Overrides | None = None, note: str = "") -> Preset:
    """One sitting on a GPU or TPU: 20 epochs of CIFAR-10 with flips and shifts, and 5 seeds."""
    recipe = {"dataset": "cifar10", "augment": ("flip", "shift"), "epochs": 20, "batch_size": 128}
    return Preset({**recipe, **(overrides or {})}, seeds=5, note=note)
