"""The `airbench` package, by the record's author. It runs on CUDA only."""

import tempfile
from pathlib import Path
from unittest import mock

import airbench
import numpy as np
import torch
from airbench.lib_airbench94 import hyp

from frameworks.timing import warm_trials
from frameworks.torch_settings import Compiler, compiled, tune

SIX_VIEWS = 2  # its `tta_level`


def loaders(data: Path) -> tuple[airbench.CifarLoader, airbench.CifarLoader]:
    """It would download CIFAR-10 if it did not find these files."""
    with tempfile.TemporaryDirectory() as folder, np.load(data) as arrays:
        for split in ("train", "test"):
            images, labels = (torch.from_numpy(arrays[f"{key}_{split}"]) for key in "xy")
            content = {"images": images, "labels": labels, "classes": list(range(10))}
            torch.save(content, Path(folder, f"{split}.pt"))
        batch_size = hyp["opt"]["batch_size"]
        train = airbench.CifarLoader(folder, batch_size=batch_size, aug=hyp["aug"], altflip=True)
        return train, airbench.CifarLoader(folder, train=False)


def time_speedrun(data: Path, seeds: int, compiler: Compiler) -> dict[str, list[float]]:
    """Its own clock leaves out reading files and making the network, and so does this one."""
    tune()
    (train, test), network = loaders(data), airbench.make_net94()
    network.forward = compiled(compiler)(network.forward)  # a wrapper could not be indexed

    def restart(seed: int) -> None:
        torch.manual_seed(seed)
        network.load_state_dict(airbench.make_net94().state_dict())
        network[0].bias.requires_grad_()  # a training leaves it frozen
        torch.cuda.synchronize()

    def trial(_: int) -> float:
        airbench.train94(train, make_net=lambda: network, verbose=False)
        return airbench.evaluate(network, test, SIX_VIEWS)

    with mock.patch("airbench.utils.CifarLoader", return_value=test):
        return warm_trials(trial, seeds, restart)
