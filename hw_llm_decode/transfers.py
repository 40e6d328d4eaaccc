"""Copies between the host and the GPU that do not make the host wait.

The GPU works through its queue in order. While the host keeps that queue full, the GPU never waits for Python.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def send(source: Tensor, target: Tensor) -> None:
    """Copy in place, because a CUDA graph holds the target's address. Only a copy from pinned memory can be queued."""
    target.copy_(source.pin_memory() if source.is_cpu and target.is_cuda else source, non_blocking=True)


def fetch(*tensors: Tensor) -> Callable[[], list[list[Any]]]:
    """Start copying tensors to the host. Return a function that waits for those copies, and for no later work."""
    on_host = [x.to("cpu", non_blocking=True, copy=True) for x in tensors]
    copied = torch.cuda.current_stream().record_event() if tensors[0].is_cuda else None

    def wait() -> list[list[Any]]:
        if copied is not None:
            copied.synchronize()
        return [x.tolist() for x in on_host]

    return wait
