"""Does a strided convolution do as well as max pooling?

The ablation of "Striving for Simplicity: The All Convolutional Net" (arXiv 1412.6806), on its
model C. Each comparison is between two networks with the same number of parameters.
"""

from cnnlab import Config, Experiment, Preset, Published
from cnnlab.models import create
from cnnlab.presets import ALL_CNN_MODERN, ALL_CNN_PAPER, ALL_CNN_SOURCE, ONE_CYCLE, standard

ERRORS = {"cnn_c": 9.74, "strided_cnn_c": 10.19, "convpool_cnn_c": 9.31, "all_cnn_c": 9.08}

quick = Preset(
    {**ALL_CNN_MODERN, "model.width": 0.25, "epochs": 3.5, "batch_size": 64},
    seeds=3,
    note="""\
This is a demonstration, not the paper's experiment. It has 8,000 Fashion-MNIST images
for CIFAR-10's 50,000, a quarter of the width, BatchNorm for dropout and whitening,
no ReLU on the class maps, and 3.5 one-cycle epochs for 350. The real thing, on a GPU or TPU:
  python launch.py --experiment all_conv_net --preset paper
(Installed, `cnnlab run` takes the same flags. `--preset standard` is 20 epochs of CIFAR-10.)""",
)
modern = standard(
    ALL_CNN_MODERN,
    note="Unlike the paper, this has BatchNorm, flips and shifts, and a short one-cycle schedule.",
)

experiment = Experiment(
    base=Config(model=create("cnn_c"), optimizer=ONE_CYCLE, batch_size=128, augment=()),
    variants={name: {"model": name} for name in ERRORS},
    comparisons=[("strided_cnn_c", "cnn_c"), ("all_cnn_c", "convpool_cnn_c")],
    presets={"quick": quick, "standard": modern, "paper": ALL_CNN_PAPER},
    published=Published(ALL_CNN_SOURCE, ERRORS),
)
