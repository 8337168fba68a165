"""CUDA graphs. A GPU executes the thousands of small kernels of a step faster than Python can launch them."""

from collections.abc import Callable

import torch
from torch import Tensor

# Each graph takes a few megabytes of host memory. Input shapes beyond this limit run eagerly.
_MAX_GRAPHS = 512

_InputShapes = tuple[torch.Size, ...]


class CudaGraphRunner:
    """Calls `function` eagerly for new input shapes. When shapes recur, it captures a graph and replays that instead.

    `function` must not synchronize with the device, and must write its results to preallocated tensors.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._seen_shapes: set[_InputShapes] = set()
        self._graphs: dict[_InputShapes, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}
        self._memory_pool = torch.cuda.graph_pool_handle()  # graphs never run concurrently, so they use one pool

    def __call__(self, *inputs: Tensor) -> None:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes in self._seen_shapes and shapes not in self._graphs and len(self._graphs) < _MAX_GRAPHS:
            self._graphs[shapes] = self._capture_graph(inputs)
        if shapes in self._graphs:
            graph, static_inputs = self._graphs[shapes]
            for static_input, tensor in zip(static_inputs, inputs, strict=True):
                static_input.copy_(tensor)
            graph.replay()
        else:
            # The eager call is also the warmup: libraries select and load kernels, which cannot happen during capture.
            self._seen_shapes.add(shapes)
            self._function(*inputs)

    def _capture_graph(self, inputs: tuple[Tensor, ...]) -> tuple[torch.cuda.CUDAGraph, list[Tensor]]:
        graph, static_inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        with torch.cuda.graph(graph, self._memory_pool):
            self._function(*static_inputs)
        return graph, static_inputs
