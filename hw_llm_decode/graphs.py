"""CUDA graphs: record a function's launches once, then replay them all with one call.

A decode step is hundreds of kernels, and each kernel runs for less time than Python takes to launch it. A replay uses
exactly the addresses that were recorded. So the function takes no arguments, and works on tensors that never move.
"""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from hw_kernels.errors import UserError
from hw_llm_decode.loading import Model
from hw_llm_decode.transfers import send

T = TypeVar("T")


class Replay(Generic[T]):
    """Runs a function. The first call runs it normally, which compiles its kernels. Later calls replay a graph."""

    def __init__(self, model: Model, pool: Any = None) -> None:
        self.enabled, self.pool = model.eager_because is None, pool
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
            with without_garbage_collection(), torch.cuda.graph(graph, self.pool):
                self.result: T = function()
        except RuntimeError as error:
            raise UserError(
                "a CUDA graph cannot be recorded: does an op read a tensor on the host, as .item() does? "
                f"({str(error).splitlines()[0]})"
            ) from error
        self.graph, self.calls_each_time = graph, self.calls - before
        self.calls.subtract(self.calls_each_time)  # recording ran nothing


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """The collector might free an old graph, and CUDA does not allow that while another graph is being recorded."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Replays(Generic[T]):
    """A `Replay` for each shape of a function's arguments. The arguments must all have one dtype.

    Each copy to the GPU costs the host some time, so the arguments are joined, and copied into one tensor that never
    moves. The graphs share their memory. So a result is valid only until the next call.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.enabled = model, model.eager_because is None
        self.forget()

    def __call__(self, function: Callable[..., T], *arguments: Tensor) -> T:
        device = self.model.weights.device
        if not self.enabled:
            return function(*(x.to(device) for x in arguments))
        shapes, joined = tuple(x.shape for x in arguments), torch.cat([x.flatten() for x in arguments])
        if shapes not in self.kept:
            self.kept[shapes] = Replay(self.model, self.pool), torch.empty_like(joined, device=device)
        replay, inputs = self.kept[shapes]
        send(joined, inputs)
        return replay(lambda: function(*map(Tensor.view, inputs.split([x.numel() for x in arguments]), shapes)))

    def forget(self) -> None:
        self.kept: dict[tuple[torch.Size, ...], tuple[Replay[T], Tensor]] = {}
        self.pool = torch.cuda.graph_pool_handle() if self.enabled else None


def padded_length(tokens: int) -> int:
    """A graph reads a fixed number of tokens. Round up to one of eight lengths between two powers of two.

    Then a few dozen graphs serve every length, and the padding is under an eighth of the work, or under 16 tokens.
    """
    step = max(16, power_of_two(tokens) // 16)
    return -(-tokens // step) * step


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
