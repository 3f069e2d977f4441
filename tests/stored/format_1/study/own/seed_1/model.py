"""The model of this trial. Loading the trial runs this file."""

from __future__ import annotations

import flax.linen as nn


class Own(nn.Module):
    num_classes: int = 0

    @nn.compact
    def __call__(self, images, train):
        x = nn.BatchNorm(not train, momentum=0.5, name='norm')(images.mean((1, 2)))
        return nn.Dense(self.num_classes, name='head')(x)


model = Own(num_classes=3)
