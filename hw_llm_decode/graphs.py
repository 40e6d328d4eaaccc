"""CUDA graphs: record a function's launches once, then replay them all with one call.

A decode step is hundreds of kernels, and each kernel runs for less time than Python takes to launch it. A replay uses
exactly the addresses that were recorded. So the function takes no arguments, and works on tensors that never move.
"""

from collections import Counter
from collections.abc import Callable
from typing import Generic, TypeVar

import torch

from hw_kernels.errors import UserError
from hw_llm_decode.loading import Model

T = TypeVar("T")


class Replay(Generic[T]):
    """Runs a function. The first call runs it normally, which compiles its kernels. Later calls replay a graph."""

    def __init__(self, model: Model) -> None:
        self.enabled = model.eager_because is None
        self.calls = model.plan.calls
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, function: Callable[[], T]) -> T:
        if self.graph is not None:
            self.graph.replay()
            self.calls.update(self.calls_each_time)
            return self.result
        result = function()
        if self.enabled:
            self.record(function)
        return result

    def forget(self) -> None:
        """The function's tensors have moved, so it must be recorded again."""
        self.graph = None

    def record(self, function: Callable[[], T]) -> None:
        before, graph = Counter(self.calls), torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph):
                self.result: T = function()
        except RuntimeError as error:
            raise UserError(
                "a CUDA graph cannot be recorded: does an op read a tensor on the host, as .item() does? "
                f"({str(error).splitlines()[0]})"
            ) from error
        self.graph, self.calls_each_time = graph, self.calls - before
        self.calls.subtract(self.calls_each_time)  # recording ran nothing
