"""Does it matter what a pool computes, or whether its windows overlap?

Five kinds of pooling, each against max pooling, in windows of 2x2 and in overlapping ones of 3x3.
"""

from cnnlab import Config, Experiment
from cnnlab.models import create
from cnnlab.presets import ONE_CYCLE, quick, standard

KINDS = ("max", "avg", "l2", "mixed", "stochastic")

experiment = Experiment(
    base=Config(model=create("convnet", norm="batch"), optimizer=ONE_CYCLE),
    factors={
        "window": {f"{side}x{side}": {"model.pool_window": side} for side in (2, 3)},
        "pool": {kind: {"model.downsample": kind} for kind in KINDS},
    },
    presets={
        "quick": quick({"model.convs": 1, "model.channels": 16, "epochs": 1.5}, seeds=5),
        "standard": standard({"model.stages": 3, "model.channels": 64}),
    },
)
