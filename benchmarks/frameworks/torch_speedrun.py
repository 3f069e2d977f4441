"""The recipe of experiments/speedrun.py in PyTorch, with all of a trial on the device."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from frameworks.timing import warm_trials
from frameworks.torch_airbench import Airbench
from frameworks.torch_settings import Compiler, as_one_graph, compiled, tune

RECIPE = {"model.width": 1.0, "epochs": 8, "batch_size": 2000}  # by cnnlab's keys
MUON_RATE, MUON_MOMENTUM, MUON_ITERATIONS = 0.24, 0.6, 3
BIAS_RATE, HEAD_RATE, SGD_MOMENTUM, DECAY_PER_STEP = 106, 1.66, 0.85, 0.004
LABEL_SMOOTHING, SHIFT, SIDE = 0.2, 2, 32
RECORD_WHITENING_EPOCHS = 3  # once its bias is frozen, the first block needs no input gradient


class Data:
    """(N, H, W, C) images, made once. All of cuDNN's kernels take float16; a CPU is slow in it."""

    def __init__(self, path: Path, device: str) -> None:
        with np.load(path) as arrays:
            train, self.labels, test, self.test_labels = (
                torch.from_numpy(arrays[name]).to(device)
                for name in ("x_train", "y_train", "x_test", "y_test")
            )
        std, mean = torch.std_mean(train.float(), (0, 1, 2))
        dtype = torch.float16 if train.is_cuda else torch.float32
        self.train, test = (((images - mean) / std).to(dtype) for images in (train, test))
        self.padded, around = _reflected(self.train, SHIFT), _reflected(test, 1)
        moved = [(test, 2), (around[:, :-2, :-2], 1), (around[:, 2:, 2:], 1)]
        mirrored = [(view.flip(2), weight) for view, weight in moved]
        self.test_views = [(view.contiguous(), weight) for view, weight in moved + mirrored]


class Trainer:
    """For the `record` all is compiled, and the whitening's bias stops early, as airbench's does.

    A study counts compilation, so there only the loss and its gradient are compiled.
    """

    def __init__(
        self,
        data: Data,
        downsample: str,
        overrides: Mapping[str, Any],
        compiler: Compiler,
        record: bool,
    ) -> None:
        recipe, self.data, self.device = RECIPE | overrides, data, data.train.device
        self.network = Airbench(downsample, recipe["model.width"])
        self.network.to(self.device, memory_format=torch.channels_last)
        self.weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        self.momenta = [torch.zeros_like(weight) for weight in self.weights]

        self.epochs, self.batch_size = recipe["epochs"], recipe["batch_size"]
        self.steps_per_epoch = math.ceil(len(data.train) / self.batch_size)
        self.steps = self.whitening_steps = self.epochs * self.steps_per_epoch
        if record:
            self.whitening_steps = min(self.steps, RECORD_WHITENING_EPOCHS * self.steps_per_epoch)
        # For each step and place in the batch: the example, its top, its left and its flip.
        self.draws = data.labels.new_zeros(self.steps, self.batch_size, 4)
        self.step = data.labels.new_zeros(1)

        self.loss = compiled(compiler)(self._loss)
        self.update = compiled(compiler if record else None)(self._update)
        self.logits = compiled(compiler if record else None)(self.network.forward)
        self._restart(0)
        self.replays = {
            learns: as_one_graph(partial(self._take_step, learns), self.device.type)
            for learns in {True, self.whitening_steps == self.steps}
        }

    def trial(self, seed: int) -> float:
        """The accuracy over six views."""
        self._restart(seed)
        for step in range(self.steps):
            self.replays[step < self.whitening_steps]()
        self.network.eval()
        with torch.no_grad():
            logits = sum(
                weight * torch.cat([self.logits(batch) for batch in view.split(self.batch_size)])
                for view, weight in self.data.test_views
            )
        return (logits.argmax(1) == self.data.test_labels).float().mean().item()

    def _restart(self, seed: int) -> None:
        torch.manual_seed(seed)
        self.network.train().restart(self.data.train)
        for tensor in (self.step, *self.momenta):
            tensor.zero_()
        examples = len(self.data.train)
        places = torch.arange(self.steps_per_epoch * self.batch_size, device=self.device) % examples
        flipped_at_first = torch.randint(2, (examples,), device=self.device)
        self.draws.random_(2 * SHIFT + 1)
        for epoch, draws in enumerate(self.draws.view(self.epochs, -1, 4)):
            order = torch.randperm(examples, device=self.device)[places]
            draws[:, 0], draws[:, 3] = order, (flipped_at_first[order] + epoch) % 2

    def _take_step(self, whitening_learns: bool) -> None:
        loss = self.loss(whitening_learns)
        gradients = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        with torch.no_grad():
            self.update(gradients)

    def _loss(self, whitening_learns: bool) -> Tensor:
        """Summed, so that its float16 gradients do not vanish."""
        # Plain indexing by `step` would read it on the host, which a CUDA graph cannot.
        example, top, left, flipped = self.draws.index_select(0, self.step % self.steps)[0].T
        pixels = torch.arange(SIDE, device=self.device)
        rows = top[:, None] + pixels
        columns = left[:, None] + torch.where(flipped[:, None] == 1, SIDE - 1 - pixels, pixels)
        images = self.data.padded[example[:, None, None], rows[:, :, None], columns[:, None]]
        logits, labels = self.network(images, whitening_learns), self.data.labels[example]
        return nn.functional.cross_entropy(
            logits, labels, reduction="sum", label_smoothing=LABEL_SMOOTHING
        )

    def _update(self, gradients: tuple[Tensor, ...]) -> None:
        """Muon for the kernels and SGD for the rest. Every rate falls in a line to zero."""
        left, whitening_left = (
            (1 - self.step / steps).clamp(min=0) for steps in (self.steps, self.whitening_steps)
        )
        for weight, gradient, momentum in zip(self.weights, gradients, self.momenta, strict=True):
            if weight.ndim == 4:
                direction = _orthogonal(_nesterov(gradient, momentum, MUON_MOMENTUM))
                weight.mul_(math.sqrt(len(weight)) / weight.norm())
                weight.addcmul_(direction, left, value=-MUON_RATE)
            else:
                rate = BIAS_RATE if weight.ndim == 1 else HEAD_RATE
                change = gradient.mul(rate / self.batch_size).add(weight, alpha=DECAY_PER_STEP)
                share = whitening_left if weight is self.network.whitening.bias else left
                weight.addcmul_(_nesterov(change, momentum, SGD_MOMENTUM), share, value=-1)
        self.step.add_(1)


def _nesterov(gradient: Tensor, momentum: Tensor, kept: float) -> Tensor:
    return gradient.add(momentum.mul_(kept).add_(gradient), alpha=kept)


def _orthogonal(kernel: Tensor) -> Tensor:
    """Newton-Schulz with optax's coefficients, on a row for each filter."""
    in_memory = kernel.permute(0, 2, 3, 1)
    x = (in_memory / (kernel.norm() + 1e-8)).flatten(1).bfloat16()
    for _ in range(MUON_ITERATIONS):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.view(in_memory.shape).permute(0, 3, 1, 2).float()


def _reflected(images: Tensor, pixels: int) -> Tensor:
    padded = nn.functional.pad(images.permute(0, 3, 1, 2), (pixels,) * 4, "reflect")
    return padded.permute(0, 2, 3, 1).contiguous()


def time_speedrun(
    data: Path, seeds: int, overrides: Mapping[str, Any], device: str, compiler: Compiler
) -> dict[str, list[float]]:
    tune()
    trainer = Trainer(Data(data, device), "max", overrides, compiler, record=True)
    return warm_trials(trainer.trial, seeds)


def run_study(
    data: Path,
    downsamplers: Sequence[str],
    seeds: int,
    overrides: Mapping[str, Any],
    device: str,
    compiler: Compiler,
) -> dict[str, dict[str, Any]]:
    """By variant, the size of its trials and their accuracies."""
    tune()
    on_device, variants = Data(data, device), {}
    for name in downsamplers:
        trainer = Trainer(on_device, name, overrides, compiler, record=False)
        params = sum(weight.numel() for weight in trainer.weights)
        accuracies = [trainer.trial(seed) for seed in range(seeds)]
        variants[name] = {"params": params, "steps": trainer.steps, "accuracies": accuracies}
    return variants
