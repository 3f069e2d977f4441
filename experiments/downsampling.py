"""Which way of lowering the resolution works best, and does that depend on the network?

Every downsampler at every site of a three-stage VGG and of a ResNet-8, each against max pooling.
"""

from cnnlab import Config, Experiment
from cnnlab.models import create
from cnnlab.presets import ONE_CYCLE, quick, standard

METHODS = (
    *("max", "avg", "l2", "mixed", "stochastic"),
    *("strided_conv", "subsample", "space_to_depth"),
    *("blur", "max_blur", "polyphase"),
)
VGG = create("convnet", convs=1, stages=3, channels=128, dense=0, norm="batch")
RESNET = create("resnet20", depths=(1, 1, 1), channels=64)

experiment = Experiment(
    base=Config(model=VGG, optimizer=ONE_CYCLE),
    factors={
        "network": {"vgg": {"model": VGG}, "resnet": {"model": RESNET}},
        "downsampler": {method: {"model.downsample": method} for method in METHODS},
    },
    presets={
        "quick": quick({"model.width": 0.125, "image_size": 12, "epochs": 1}),
        "standard": standard(),
    },
)
