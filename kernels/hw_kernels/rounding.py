"""Rounding to fp8 in a kernel, with the same bits on every card."""

import triton
import triton.language as tl

BELOW_FP16 = tl.constexpr(0x1FFF)  # the 13 bits of an fp32 mantissa that fp16 has no room for


@triton.jit
def to_fp8(x: tl.tensor) -> tl.tensor:
    """fp32 -> e4m3. Round to the nearest value, with ties to even, and saturate at ±448.

    For an RTX 4090, Triton first truncates x to fp16. A number just above a tie then becomes a tie, and may round down.
    So if any of the truncated bits is set, this function sets the lowest bit that is kept (a sticky bit).
    """
    if not tl.target_info.cuda_capability_geq(9, 0):
        bits = x.to(tl.int32, bitcast=True)
        sticky = ((bits & BELOW_FP16) + BELOW_FP16) & (BELOW_FP16 + 1)
        x = (bits | sticky).to(tl.float32, bitcast=True)
    return x.to(tl.float8e4nv)
