"""Do larger kernels help at an equal number of parameters, and does the padding matter?

Each variant's width is matched to that of the network with 3x3 kernels and zero padding.
"""

from cnnlab import Config, Experiment
from cnnlab.models import create
from cnnlab.presets import ONE_CYCLE, quick, standard

experiment = Experiment(
    base=Config(
        model=create("convnet", norm="batch", global_pool=True, dense=0),
        optimizer=ONE_CYCLE,
        match="params",
    ),
    variants={
        "3x3": {},
        "1x1": {"model.kernel": 1},
        "5x5": {"model.kernel": 5},
        "dilated": {"model.dilation": 2},
        "unpadded": {"model.padding": "valid"},
        "reflected": {"model.padding_mode": "reflect"},
        "circular": {"model.padding_mode": "circular"},
    },
    presets={
        "quick": quick({"model.channels": 12, "image_size": 20, "epochs": 3}),
        "standard": standard({"model.channels": 96}),
    },
)
