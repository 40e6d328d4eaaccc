"""Let an expert's second product start as soon as that expert's first product is done.

With `wait_for_inputs`, the second kernel would wait for all the experts, and memory would be almost idle while the last
few programs finish. So each expert has a counter of the outputs that the first kernel has stored. A program of the
second kernel waits only until its own expert's counter is full.

That wait always ends, because a kernel starts only when every program of the previous kernel has started.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents

from hw_kernels.cards import card_of


def new_progress(x: Tensor, experts: int) -> Tensor | None:
    """The counters, or None where kernels never overlap. A kernel before the first product must set them to zero."""
    return x.new_empty(experts, dtype=torch.int64) if x.is_cuda and card_of(x).dependent_launch else None


@triton.jit
def reset(counters_ptr, EXPERTS: tl.constexpr):
    """The first program of a grid with two axes sets all the counters to zero."""
    if counters_ptr is not None and tl.program_id(0) + tl.program_id(1) == 0:
        expert = tl.arange(0, triton.next_power_of_2(EXPERTS))
        tl.store(counters_ptr + expert, 0, mask=expert < EXPERTS)


@triton.jit
def report(counter_ptr, stored):
    """`stored` is the mask of the store that this program has just made."""
    tl.debug_barrier()  # one thread reports for all, so every thread must have made its store
    tl.atomic_add(counter_ptr, tl.sum(stored.to(tl.int32)), sem="release")


@triton.jit
def wait_for_rows(counter_ptr, rows, width):
    gdc_launch_dependents()
    while tl.atomic_add(counter_ptr, 0, sem="acquire") < rows.to(tl.int64) * width:
        pass
