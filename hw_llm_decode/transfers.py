"""Copies between the host and the GPU that do not make the host wait.

The GPU works through its queue in order. While the host keeps that queue full, the GPU never waits for Python.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def send(source: Tensor, target: Tensor) -> None:
    """Copy in place, because a CUDA graph holds the target's address. Only a copy from pinned memory can be queued."""
    target.copy_(source.pin_memory() if source.is_cpu and target.is_cuda else source, non_blocking=True)


def fetch(tokens: Tensor) -> Callable[[], list[int]]:
    """Start copying tokens to the host. Return a function that waits for that copy, and for no later work."""
    on_host = tokens.to("cpu", non_blocking=True, copy=True)
    if not tokens.is_cuda:
        return on_host.tolist
    copied = torch.cuda.current_stream().record_event()

    def wait() -> list[int]:
        copied.synchronize()
        return on_host.tolist()

    return wait
