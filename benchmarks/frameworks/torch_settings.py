"""What makes PyTorch fast, apart from channels last."""

import gc
from collections.abc import Callable
from functools import partial

import torch

STEPS_BEFORE_CAPTURE = 3  # they compile, choose cuDNN's kernels and make the optimizer's state

Compiler = dict[str, str] | None  # the arguments of `torch.compile`, or None to stay eager


def tune() -> None:
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = True  # cuDNN has it by default


def compiled(compiler: Compiler) -> Callable[[Callable], Callable]:
    """A decorator. A break in the graph is an error, since it would silently slow PyTorch."""
    if compiler is None:
        return lambda function: function
    return partial(torch.compile, fullgraph=True, dynamic=False, **compiler)


def as_one_graph(step: Callable[[], None], device: str) -> Callable[[], None]:
    """On a GPU, all of `step` as a CUDA graph, so that a step costs the host one launch.

    This takes some steps. `step` must work in place, on tensors that the caller keeps alive.
    """
    if device != "cuda":
        return step
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(STEPS_BEFORE_CAPTURE):
            step()
    gc.collect()  # an earlier graph that is freed during a capture breaks it
    with torch.cuda.graph(graph, stream=stream):  # it begins by waiting for the whole device
        step()
    return graph.replay
