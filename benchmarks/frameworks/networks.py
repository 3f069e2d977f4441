"""The peers' networks, each written once against a `Kit` of layers and never against cnnlab."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol


class Kit(Protocol):
    def conv(
        self, x: Any, features: int, kernel: int, stride: int, pad: int, bias: bool
    ) -> Any: ...
    def norm(self, x: Any) -> Any: ...
    def relu(self, x: Any) -> Any: ...
    def tanh(self, x: Any) -> Any: ...
    def max_pool(self, x: Any, window: int, stride: int, pad: int, ceil: bool = False) -> Any: ...
    def halve(self, x: Any) -> Any: ...  # a 2x2 average pool
    def dropout(self, x: Any, rate: float) -> Any: ...
    def dense(self, x: Any, features: int) -> Any: ...  # flattens first
    def join(self, parts: list[Any]) -> Any: ...
    def mean(self, x: Any) -> Any: ...
    def zero_shortcut(self, x: Any, added: int) -> Any: ...


def conv(kit: Kit, x: Any, features: int, kernel: int, stride: int = 1, bias: bool = False) -> Any:
    return kit.conv(x, features, kernel, stride, kernel // 2, bias)


def block(kit: Kit, x: Any, features: int, kernel: int, stride: int = 1) -> Any:
    return kit.relu(kit.norm(conv(kit, x, features, kernel, stride)))


def all_cnn(kit: Kit, x: Any, pools: bool) -> Any:
    x = kit.dropout(x, 0.2)
    for features in (96, 192):
        for stride in (1, 1, 1 if pools else 2):
            x = kit.relu(conv(kit, x, features, 3, stride, bias=True))
        x = kit.dropout(kit.max_pool(x, 3, 2, 1) if pools else x, 0.5)
    for kernel in (3, 1):
        x = kit.relu(kit.conv(x, 192, kernel, 1, 0, True))
    return kit.mean(conv(kit, x, 10, 1, bias=True))


def resnet(kit: Kit, x: Any, stages: tuple[int, ...], depth: int, project: bool) -> Any:
    x = block(kit, x, stages[0], 3)
    for features in stages:
        for number in range(depth):
            stride = 2 if number == 0 and features != stages[0] else 1
            y = kit.norm(conv(kit, block(kit, x, features, 3, stride), features, 3))
            if stride == 2 and project:
                x = kit.norm(conv(kit, x, features, 1, stride))
            elif stride == 2:
                x = kit.zero_shortcut(x, features // 2)
            x = kit.relu(x + y)
    return kit.dense(kit.mean(x), 10)


def resnet50(kit: Kit, x: Any) -> Any:
    x = kit.max_pool(block(kit, x, 64, 7, 2), 3, 2, 1)
    for features, depth in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for number in range(depth):
            stride = 2 if number == 0 and features != 64 else 1
            y = block(kit, block(kit, x, features, 1), features, 3, stride)
            y = kit.norm(conv(kit, y, 4 * features, 1))
            if number == 0:
                x = kit.norm(conv(kit, x, 4 * features, 1, stride))
            x = kit.relu(x + y)
    return kit.dense(kit.mean(x), 1000)


def vgg16(kit: Kit, x: Any) -> Any:
    for features, depth in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _ in range(depth):
            x = block(kit, x, features, 3)
        x = kit.max_pool(x, 2, 2, 0)
    for _ in range(2):
        x = kit.dropout(kit.relu(kit.dense(x, 512)), 0.5)
    return kit.dense(x, 10)


def densenet_bc100(kit: Kit, x: Any) -> Any:
    x = conv(kit, x, 24, 3)
    for transition in (108, 150, None):
        for _ in range(16):
            x = kit.join([x, conv(kit, block(kit, kit.relu(kit.norm(x)), 48, 1), 12, 3)])
        x = kit.relu(kit.norm(x))
        if transition:
            x = kit.halve(conv(kit, x, transition, 1))
    return kit.dense(kit.mean(x), 10)


def googlenet(kit: Kit, x: Any) -> Any:
    for features, kernel in [(64, 3), (64, 1), (192, 3)]:
        x = block(kit, x, features, kernel)
    for ones, reduce3, threes, reduce5, fives, pooled, pool_after in [
        (64, 96, 128, 16, 32, 32, 0),
        (128, 128, 192, 32, 96, 64, 3),
        (192, 96, 208, 16, 48, 64, 0),
        (160, 112, 224, 24, 64, 64, 0),
        (128, 128, 256, 24, 64, 64, 0),
        (112, 144, 288, 32, 64, 64, 0),
        (256, 160, 320, 32, 128, 128, 2),
        (256, 160, 320, 32, 128, 128, 0),
        (384, 192, 384, 48, 128, 128, 0),
    ]:
        branches = [
            block(kit, x, ones, 1),
            block(kit, block(kit, x, reduce3, 1), threes, 3),
            block(kit, block(kit, x, reduce5, 1), fives, 3),
            block(kit, kit.max_pool(x, 3, 1, 1), pooled, 1),
        ]
        x = kit.join(branches)
        if pool_after:
            x = kit.max_pool(x, pool_after, 2, 0, ceil=True)
    return kit.dense(kit.dropout(kit.mean(x), 0.2), 10)


def lenet5(kit: Kit, x: Any) -> Any:
    for features in (6, 16):
        x = kit.halve(kit.tanh(kit.conv(x, features, 5, 1, 0, True)))
    return kit.dense(kit.tanh(kit.dense(kit.tanh(kit.dense(x, 120)), 84)), 10)


class Network(NamedTuple):
    layers: Callable[[Kit, Any], Any]
    fields: dict[str, Any]  # those that make cnnlab's model the same
    image_shape: tuple[int, int, int] = (32, 32, 3)
    classes: int = 10


NETWORKS = {
    "all_cnn_c": Network(partial(all_cnn, pools=False), {}),
    "convpool_cnn_c": Network(partial(all_cnn, pools=True), {}),
    "resnet18": Network(
        partial(resnet, stages=(64, 128, 256, 512), depth=2, project=True), {"stem": "small"}
    ),
    "vgg16": Network(vgg16, {"stem": "small", "norm": "batch"}),
    "resnet20": Network(partial(resnet, stages=(16, 32, 64), depth=3, project=False), {}),
    "densenet_bc100": Network(densenet_bc100, {}),
    "googlenet": Network(googlenet, {"stem": "small", "auxiliary_weight": 0.0}),
    "lenet5": Network(lenet5, {}, (32, 32, 1)),
    "resnet50": Network(resnet50, {}, (224, 224, 3), 1000),
}
LEARNING_RATE, MOMENTUM = 1e-3, 0.9
