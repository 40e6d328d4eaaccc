"""AdamW: one step of the optimiser, for every element of a weight.

    m' = beta1 · m + (1 − beta1) · gradient        v' = beta2 · v + (1 − beta2) · gradient²
    direction = (m' / filled1) / (√(v' / filled2) + eps)
    weight' = weight − lr · (direction + decay · weight)

m and v start as zeros, so at first they are too small. Dividing by filled = 1 − betaˢᵗᵉᵖ corrects that. Four elements
are read and three are written, so memory bandwidth is the limit.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def adamw_kernel(
    weight_ptr, gradient_ptr, m_ptr, v_ptr, new_weight_ptr, new_m_ptr, new_v_ptr,
    n, lr, beta1, beta2, filled1, filled2, eps, decay,
    BLOCK: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program i owns block i of all seven vectors. Only the gradient may have 16 bits, so cast it to fp32
    # before you square it. Store m' and v' as they are, without the correction.
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    weight = tl.load(weight_ptr + offsets, mask=inside, other=0.0)
    gradient = tl.load(gradient_ptr + offsets, mask=inside, other=0.0).to(tl.float32)
    m = beta1 * tl.load(m_ptr + offsets, mask=inside, other=0.0) + (1 - beta1) * gradient
    v = beta2 * tl.load(v_ptr + offsets, mask=inside, other=0.0) + (1 - beta2) * gradient * gradient

    direction = (m / filled1) / (tl.sqrt(v / filled2) + eps)
    tl.store(new_weight_ptr + offsets, weight - lr * (direction + decay * weight), mask=inside)
    tl.store(new_m_ptr + offsets, m, mask=inside)
    tl.store(new_v_ptr + offsets, v, mask=inside)
    # END SOLUTION


@launcher
def adamw(
    weight: Tensor,
    gradient: Tensor,
    m: Tensor,
    v: Tensor,
    step: int,
    lr: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    decay: float = 0.01,
) -> tuple[Tensor, Tensor, Tensor]:
    """fp32 weight, m and v [n], gradient [n] -> the new weight, m and v"""
    (n,) = weight.shape
    new_weight, new_m, new_v = weight.new_empty(n), m.new_empty(n), v.new_empty(n)
    grid = lambda meta: (triton.cdiv(n, meta["BLOCK"]),)
    adamw_kernel[grid](
        weight, gradient, m, v, new_weight, new_m, new_v,
        n, lr, beta1, beta2, 1 - beta1**step, 1 - beta2**step, eps, decay,
        **tiles(weight, BLOCK=(n, 1024)),
    )  # fmt: skip
    return new_weight, new_m, new_v
