"""What several of the library's ops share."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_kernels.cards import card_of
from scratch_reference.fp8 import DEPTH

AMPERE, HOPPER, BLACKWELL = 8, 9, 10


def generation(x: Tensor) -> int:
    """The major compute capability of the card that x is used on, or 0 on a CPU."""
    return card_of(x).capability // 10


def is_aligned(x: Tensor) -> bool:
    """The fastest kernels load 16 bytes at a time, so every row must start and end at a multiple of 16 bytes."""
    offsets = x.storage_offset(), x.shape[-1], *x.stride()[:-1]
    return all(offset * x.itemsize % 16 == 0 for offset in offsets)


def product_in_fp32(a: Tensor, b: Tensor) -> Tensor:
    """a @ b, for two matrices or two batches of matrices. The fp32 sums are not rounded to 16 bits."""
    if generation(a) and a.itemsize == 2:  # only cuBLAS can read 16 bits and write 32 bits
        return (torch.mm if a.ndim == 2 else torch.bmm)(a, b, out_dtype=torch.float32)
    return a.float() @ b.float()


def from_fp8(values: Tensor, scales: Tensor | None) -> Tensor:
    """The numbers that fp8 values [..., rows, K] represent, in fp32. An operand with no scales is not in fp8."""
    if scales is None:
        return values.float()
    rows, width = values.shape[-2:]
    block_rows = 1 << (-(-rows // scales.shape[-2]) - 1).bit_length()  # a power of two, as `fp8_linear` says
    row_scales = scales.repeat_interleave(block_rows, dim=-2)[..., :rows, :, None]
    numbers = F.pad(values.float(), (0, -width % DEPTH)) if width % DEPTH else values.float()
    return numbers.unflatten(-1, (-1, DEPTH)).mul_(row_scales).flatten(-2)[..., :width]


def gathered_product(x: Tensor, matrices_of: Callable[[Tensor], Tensor], starts: Tensor, counts: Tensor) -> Tensor:
    """A grouped product as one `bmm`. `matrices_of` copies the matrices [blocks, N, K] of the experts [blocks].

    The host does not know the counts, so no shape may depend on them. We cut each expert's rows into blocks of one
    size, and make enough blocks for any counts. In a decode step, a block is one row.
    """
    rows, experts = len(x), len(counts)
    size = -(-rows // experts)
    block = torch.arange(min(rows, rows // size + experts), device=x.device)
    needed = (counts + size - 1) // size  # blocks, for each expert
    ends = needed.cumsum(dim=0)
    expert = torch.searchsorted(ends[:-1], block, right=True)  # the last expert also gets the blocks that are left over

    first = (block - (ends - needed)[expert]) * size
    offset = first[:, None] + torch.arange(size, device=x.device)  # [blocks, size], counted within the expert's rows
    row = (starts[expert, None] + offset).where(offset < counts[expert, None], -1)
    products = x[row] @ matrices_of(expert).mT
    out = products.new_empty(rows + 1, products.shape[2])  # the unused places of a block land in the spare last row
    out[row] = products
    return out[:-1]
