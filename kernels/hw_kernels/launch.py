"""Helpers that launchers share: block sizes, and the tensor layout that kernels may assume."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

from torch import Tensor, is_grad_enabled

import hw_kernels.cpu  # noqa: F401  (from here on, kernels accept CPU tensors)
from hw_kernels.cards import INTERPRETER, card_of

P = ParamSpec("P")
R = TypeVar("R")
Override = Callable[[str, int], int]  # (a block's name, the size that the launcher asks for) -> the size that it gets

_override: ContextVar[Override | None] = ContextVar("block sizes", default=None)


def tiles(x: Tensor, **blocks: tuple[int, int]) -> dict[str, int]:
    """Block sizes for a launch on x's device. Each is given as (the length to cover, the size to use on a GPU).

    The interpreter's time depends on the number of programs, not of elements, so it gets a few large blocks instead.
    """
    if override := _override.get():
        return {name: override(name, size) for name, (_, size) in blocks.items()}
    if card_of(x) is INTERPRETER:
        return {name: min(block_for(length), max(size, 512)) for name, (length, size) in blocks.items()}
    return {name: size for name, (_, size) in blocks.items()}


@contextmanager
def overriding_tiles(override: Override) -> Iterator[None]:
    """Let `override` decide what `tiles` returns, on any device."""
    token = _override.set(override)
    try:
        yield
    finally:
        _override.reset(token)


def small_tiles() -> AbstractContextManager[None]:
    """Make every tile 16 wide, so that even a small test case needs many tiles."""
    return overriding_tiles(lambda name, size: 16)


def block_for(length: int) -> int:
    """The smallest block that holds `length` elements: a power of two, and at least the 16 that `tl.dot` needs."""
    return max(16, 1 << (length - 1).bit_length())


def whole_rows(weight: Tensor, rows: int) -> dict[str, int]:
    """BLOCK_N and BLOCK_K for a program that holds this many whole rows of a weight [..., N, K] on a GPU."""
    N, K = weight.shape[-2:]
    most = 2**20 // block_for(K)  # Triton allows no larger block
    return {"BLOCK_N": min(tiles(weight, BLOCK_N=(N, rows))["BLOCK_N"], most), "BLOCK_K": block_for(K)}


def rows_that_fit(x: Tensor, width: int) -> int:
    """The rows in a tile of keys: 64 or 32 if that many fit in 64 KB, given x's type and `width`, and otherwise 16.

    That tile and a query tile with half as many rows fit in the 99 KB of shared memory that an RTX card gives a
    program.
    """
    return next((rows for rows in (64, 32) if rows * width * x.itemsize <= 64 * 1024), 16)


def rows_per_scale(weight: Tensor, scales: Tensor) -> int:
    """How many rows of an fp8 weight [..., N, K] share a row of its scales: a power of two."""
    return 1 << (-(-weight.shape[-2] // scales.shape[-2]) - 1).bit_length()


def as_rows(x: Tensor) -> Tensor:
    """[..., width] -> [rows, width]. The result is a view if possible, so its row stride can have any value."""
    return x.reshape(-1, x.shape[-1])


def describable(*tensors: Tensor | None) -> bool:
    """Whether our descriptor kernels accept these tensors: 8 or 16 bits per element, and rows aligned to 16 bytes."""

    def aligned(x: Tensor) -> bool:
        return x.data_ptr() % 16 == 0 and all(stride and stride * x.itemsize % 16 == 0 for stride in x.stride()[:-1])

    return all(card_of(x).tma and x.itemsize <= 2 and aligned(x) for x in tensors if x is not None)


def launcher(op: Callable[P, R]) -> Callable[P, R]:
    """Refuse a tensor whose last axis is strided, so that a kernel can step along it by 1.

    Refuse a tensor that needs a gradient too. Autograd cannot see into a kernel, so the gradient would be lost.
    """

    @wraps(op)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        for x in (*args, *kwargs.values()):
            if not isinstance(x, Tensor):
                continue
            if x.ndim and x.stride(-1) != 1 and x.shape[-1] > 1:
                raise ValueError(f"{op.__name__} needs a contiguous last axis, not strides {x.stride()}")
            if x.requires_grad and is_grad_enabled():
                raise ValueError(
                    f"{op.__name__} is a kernel, and would lose its input's gradient; call it through "
                    "hw_kernels.autograd.differentiable, or under torch.no_grad()"
                )
        return op(*args, **kwargs)

    return checked
