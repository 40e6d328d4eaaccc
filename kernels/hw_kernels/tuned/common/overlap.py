"""Dependent launch: let a kernel start while the one ahead of it is still running.

A decode step is hundreds of kernels of a few microseconds each, and memory idles while one drains and the next
fills. From sm_90 on, a kernel may start early and wait, inside, for the one ahead. Weights do not depend on that
kernel, so they can be on their way meanwhile.

Before it waits, a kernel may write nothing, and read only what the launch just ahead of it cannot have written:
weights and, in the fused attention ops, positions, block tables and the cache's old rows, which in a model are
always older.
"""

import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from hw_kernels.cards import card_of


def overlap(x: Tensor) -> dict[str, bool]:
    """The launch arguments of a kernel that calls `wait_for_inputs`."""
    possible = card_of(x).dependent_launch
    return {"OVERLAP": possible, "launch_pdl": possible}


@triton.jit
def wait_for_inputs(OVERLAP: tl.constexpr):
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()  # only now, so that the next kernel knows that all before this one have ended


@triton.jit
def make_way_and_wait(OVERLAP: tl.constexpr):
    """For a kernel that hardly uses memory: the next one starts on its weights at once, and so a launch earlier."""
    if OVERLAP:
        gdc_launch_dependents()
        gdc_wait()


@triton.jit
def prefetch(row_ptrs, WIDTH: tl.constexpr, OVERLAP: tl.constexpr):
    """Ask the L2 cache for the first WIDTH elements of each row. It is only a hint, so it is safe before the wait."""
    if OVERLAP:
        LINE: tl.constexpr = 1024 // row_ptrs.dtype.element_ty.primitive_bitwidth  # elements in 128 bytes
        lines = tl.arange(0, triton.next_power_of_2(triton.cdiv(WIDTH, LINE)))
        ptrs = row_ptrs[:, None] + tl.minimum(lines * LINE, WIDTH - 1)[None, :]
        tl.inline_asm_elementwise("prefetch.global.L2 [$1]; // $0", "=r,l", [ptrs], tl.int32, is_pure=False, pack=1)
