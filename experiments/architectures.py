"""How much did each classic architecture gain on the one before it, and at what cost?

LeNet to DenseNet, in their forms for small images, with one recipe for all.
"""

from itertools import pairwise

from cnnlab import Config, Experiment, Optimizer
from cnnlab.models import create
from cnnlab.presets import quick, standard

MODELS = {
    "lenet": create("lenet5"),
    "alexnet": create("alexnet", stem="small"),
    "vgg": create("vgg11", stem="small", norm="batch"),
    "googlenet": create("googlenet", stem="small"),
    "resnet": create("resnet18", stem="small"),
    "densenet": create("densenet_bc100", depths=(4, 4, 4), growth=32),
}

experiment = Experiment(
    base=Config(model=MODELS["lenet"], optimizer=Optimizer("adamw", 3e-3, schedule="one_cycle")),
    variants={name: {"model": model} for name, model in MODELS.items()}
    | {"lenet": {"model.width": 1.0}},  # too small to be narrowed
    comparisons=[(later, earlier) for earlier, later in pairwise(MODELS)],
    presets={
        "quick": quick({"model.width": 0.125, "image_size": 16, "epochs": 1}),
        "standard": standard({"optimizer.learning_rate": 1e-3, "optimizer.weight_decay": 0.05}),
    },
)
