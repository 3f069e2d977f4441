"""The training step in PyTorch: channels last, He's initialization, and its fastest settings."""

from typing import Any

import torch
from torch import fx, nn

from frameworks.networks import LEARNING_RATE, MOMENTUM, NETWORKS
from frameworks.timing import Measurement, measure
from frameworks.torch_settings import Compiler, as_one_graph, compiled, tune


class TorchKit:
    """Records the layers in a graph, which becomes an ordinary module."""

    def __init__(self) -> None:
        self.layers, self.graph = nn.Module(), fx.Graph()
        self.tracer = fx.proxy.GraphAppendingTracer(self.graph)

    def add(self, layer: nn.Module, x: Any) -> Any:
        name = f"layer{len(self.graph.nodes)}"
        self.layers.add_module(name, layer)
        return self.tracer.create_proxy("call_module", name, (x,), {})

    def conv(self, x: Any, features: int, kernel: int, stride: int, pad: int, bias: bool) -> Any:
        return self.add(nn.LazyConv2d(features, kernel, stride, pad, bias=bias), x)

    def norm(self, x: Any) -> Any:
        return self.add(nn.LazyBatchNorm2d(), x)

    def relu(self, x: Any) -> Any:
        return self.add(nn.ReLU(inplace=True), x)

    def tanh(self, x: Any) -> Any:
        return torch.tanh(x)

    def max_pool(self, x: Any, window: int, stride: int, pad: int, ceil: bool = False) -> Any:
        return self.add(nn.MaxPool2d(window, stride, pad, ceil_mode=ceil), x)

    def halve(self, x: Any) -> Any:
        return self.add(nn.AvgPool2d(2), x)

    def dropout(self, x: Any, rate: float) -> Any:
        return self.add(nn.Dropout(rate), x)

    def dense(self, x: Any, features: int) -> Any:
        return self.add(nn.LazyLinear(features), x.flatten(1))

    def join(self, parts: list[Any]) -> Any:
        return torch.cat(parts, 1)

    def mean(self, x: Any) -> Any:
        return self.add(nn.AdaptiveAvgPool2d(1), x).flatten(1)

    def zero_shortcut(self, x: Any, added: int) -> Any:
        return nn.functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 0, added))


def build(name: str) -> nn.Module:
    kit = TorchKit()
    logits = NETWORKS[name].layers(kit, kit.tracer.proxy(kit.graph.placeholder("images")))
    kit.graph.output(logits.node)
    network = fx.GraphModule(kit.layers, kit.graph)
    with torch.no_grad():  # the lazy layers learn their sizes
        network(torch.randn(2, *NETWORKS[name].image_shape).permute(0, 3, 1, 2))
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    return network


def time_step(
    name: str, batch_size: int, dtype: str, device: str, compiler: Compiler
) -> Measurement:
    tune()
    network = build(name).to(device, memory_format=torch.channels_last)
    images = torch.randn(batch_size, *NETWORKS[name].image_shape).to(device, getattr(torch, dtype))
    images = images.permute(0, 3, 1, 2)  # channels last in memory
    labels = torch.randint(NETWORKS[name].classes, (batch_size,), device=device)
    optimizer = torch.optim.SGD(network.parameters(), LEARNING_RATE, MOMENTUM, fused=images.is_cuda)

    @compiled(compiler)
    def loss() -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, dtype == "bfloat16", cache_enabled=False):
            return nn.functional.cross_entropy(network(images), labels)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    replay = as_one_graph(step, device)

    def steps(count: int) -> None:
        for _ in range(count):
            replay()
        torch.get_device_module(device).synchronize()

    return measure(steps, batch_size, sum(weights.numel() for weights in network.parameters()))
