"""Do skip connections matter more as a network gets deeper?

The CIFAR networks of He et al. (arXiv 1512.03385), with and without their shortcuts. The
shortcuts have no weights, so each pair has the same parameters.
"""

from cnnlab import Config, Experiment
from cnnlab.models import create
from cnnlab.presets import ONE_CYCLE, quick, standard

experiment = Experiment(
    base=Config(model=create("resnet20"), optimizer=ONE_CYCLE),
    factors={
        "depth": {f"{6 * n + 2}_layers": {"model.depths": (n, n, n)} for n in (1, 3, 5)},
        "blocks": {"plain": {"model.skip": False}, "residual": {"model.skip": True}},
    },
    presets={
        "quick": quick({"model.width": 0.5, "image_size": 14, "epochs": 2}),
        "standard": standard(),
    },
)
