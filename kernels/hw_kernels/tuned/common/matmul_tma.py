"""Hopper's matmul: persistent programs, fed by the tensor memory accelerator. `matmul.py` is its portable twin.

A descriptor hands a whole tile's address arithmetic and masking to the copy engine, which leaves the registers to
the accumulator. One program stays on each processor and loops over tiles, so the next tile's loads overlap this
one's epilogue.
"""

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from hw_kernels.cards import card_of
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matmul import Epilogue, locate
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import activate, load_row


@triton.jit(do_not_specialize=["M"])
def matmul_tma_kernel(
    x, weight, bias_ptr, residual, out, M, scale,
    N: tl.constexpr, K: tl.constexpr, ACTIVATION: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    tiles_down, tiles_across = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    wait_for_inputs(OVERLAP)
    for tile in tl.range(tl.program_id(0), tiles_down * tiles_across, tl.num_programs(0), flatten=True):
        i, j = locate(tile, tiles_down, tiles_across)
        m, n = i * BLOCK_M, j * BLOCK_N
        acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
        for k in range(0, K, BLOCK_K):
            acc = tl.dot(x.load([m, k]), weight.load([n, k]).T, acc)

        # Half a tile at a time: on its way out it passes through shared memory, where the pipeline wants the room.
        halves = tl.split(acc.reshape(BLOCK_M, 2, BLOCK_N // 2).permute(0, 2, 1))
        for half in tl.static_range(2):
            left = n + half * (BLOCK_N // 2)
            bias = load_row(bias_ptr, left + tl.arange(0, BLOCK_N // 2)[None, :], N)
            y = activate(halves[half] + bias, ACTIVATION) * scale
            if residual is not None:
                y += residual.load([m, left])
            out.store([m, left], y.to(out.dtype))


def describable(*tensors: Tensor | None) -> bool:
    """Whether our descriptor kernels can take these: 16-bit elements, and every row aligned to 16 bytes."""
    return all(
        card_of(x).tma and x.itemsize == 2 and x.data_ptr() % 16 == 0 and all(s and s % 8 == 0 for s in x.stride()[:-1])
        for x in tensors
        if x is not None
    )


def fits_tma(x: Tensor, weight: Tensor, out: Tensor, epilogue: Epilogue) -> bool:
    return len(x) > 128 and epilogue.activation != "swiglu" and describable(x, weight, out, epilogue.residual)


def matmul_tma(x: Tensor, weight: Tensor, out: Tensor, epilogue: Epilogue) -> None:
    """x [M, K] -> out [M, N]"""
    (M, K), N = x.shape, len(weight)
    launch = tables.gemm_launch(tables.tma_tile(M, N), x, M, N, K)
    m, n, k = launch["BLOCK_M"], launch["BLOCK_N"], launch["BLOCK_K"]
    describe = TensorDescriptor.from_tensor
    residual = None if epilogue.residual is None else describe(epilogue.residual, [m, n // 2])
    matmul_tma_kernel[(min(triton.cdiv(M, m) * triton.cdiv(N, n), card_of(x).processors),)](
        describe(x, [m, k]), describe(weight, [n, k]), epilogue.bias, residual, describe(out, [m, n // 2]),
        M, epilogue.scale, N=N, K=K, ACTIVATION=epilogue.activation, **launch, **overlap(x),
    )  # fmt: skip
