"""Dependent launch: let a kernel start while the previous kernel is still running.

A decode step is hundreds of kernels of a few microseconds each, and memory is idle between the end of one kernel and
the start of the next. On sm_90 and later, a kernel may start early, and wait for the previous kernel only when it needs
that kernel's result. Weights do not depend on the previous kernel, so they can be loaded before the wait.

Before it waits, a kernel must not write anything, and may read only data that the previous launch cannot have written.
Weights are such data. The fused attention ops also read positions, lengths, block tables and the cache's old rows,
because a model always writes those earlier than the previous launch. `progress.py` has a finer wait, for the experts.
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
        gdc_launch_dependents()  # after the wait, so the next kernel knows that all kernels before this one have ended


@triton.jit
def make_way_and_wait(OVERLAP: tl.constexpr):
    """For a kernel that hardly uses memory.

    The next kernel may start loading its weights at once, one launch earlier.
    """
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
