"""Does a study in format 1 still open?"""

import flax.linen as nn

from cnnlab import Config, Experiment, Optimizer
from cnnlab.models import create


class Own(nn.Module):
    num_classes: int = 0

    @nn.compact
    def __call__(self, images, train):
        x = nn.BatchNorm(not train, momentum=0.5, name="norm")(images.mean((1, 2)))
        return nn.Dense(self.num_classes, name="head")(x)


experiment = Experiment(
    Config(create("mlp", units=(4,)), "data.npz", Optimizer("sgd", 0.1), epochs=2, batch_size=8),
    {"ours": {"optimizer.learning_rate": (0.001, 0.1)}, "own": {"model": Own()}},
    seeds=2,
)
