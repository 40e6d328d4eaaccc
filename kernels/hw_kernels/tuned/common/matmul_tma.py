"""The matmul for Hopper GPUs: persistent programs that load with the tensor memory accelerator (TMA).

With a tensor descriptor, the copy engine does a whole tile's address arithmetic and masking, which leaves the registers
free for the accumulator. One program stays on each multiprocessor and loops over tiles, so the next tile's loads
overlap this tile's epilogue. Other cards use `matmul.py`.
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
    HALF: tl.constexpr = BLOCK_N // 2
    STEP: tl.constexpr = HALF if ACTIVATION == "swiglu" else BLOCK_N  # the output columns that a tile makes
    tiles_down, tiles_across = tl.cdiv(M, BLOCK_M), tl.cdiv(N, STEP)
    wait_for_inputs(OVERLAP)
    for tile in tl.range(tl.program_id(0), tiles_down * tiles_across, tl.num_programs(0), flatten=True):
        i, j = locate(tile, tiles_down, tiles_across)
        m, n = i * BLOCK_M, j * STEP
        acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
        for k in range(0, K, BLOCK_K):
            if ACTIVATION == "swiglu":  # HALF gate rows, then the same up rows
                w = weight.load([0, n, k]).reshape(BLOCK_N, BLOCK_K)
            else:
                w = weight.load([n, k])
            acc = tl.dot(x.load([m, k]), w.T, acc)

        # Store half a tile at a time, because a store passes through shared memory, and the pipeline needs that memory.
        halves = tl.split(acc.reshape(BLOCK_M, 2, HALF).permute(0, 2, 1))
        if ACTIVATION == "swiglu":
            out.store([m, n], (halves[0] * tl.sigmoid(halves[0]) * halves[1]).to(out.dtype))
        else:
            for half in tl.static_range(2):
                left = n + half * HALF
                y = halves[half] + load_row(bias_ptr, left + tl.arange(0, HALF)[None, :], N)
                y = activate(y, ACTIVATION, out.dtype) * scale
                if residual is not None:
                    y += residual.load([m, left])
                out.store([m, left], y.to(out.dtype))


def matmul_tma(x: Tensor, weight: Tensor, out: Tensor, epilogue: Epilogue) -> None:
    """x [M, K] -> out [M, N]"""
    (M, K), columns = x.shape, len(weight)
    launch = tables.gemm_launch(tables.tma_tile(M, columns, K), x, weight, M)
    m, n, k = launch["BLOCK_M"], launch["BLOCK_N"], launch["BLOCK_K"]
    describe = TensorDescriptor.from_tensor
    if epilogue.activation == "swiglu":
        w = describe(weight.unflatten(0, (2, -1)), [2, n // 2, k])
    else:
        w = describe(weight, [n, k])
    residual = None if epilogue.residual is None else describe(epilogue.residual, [m, n // 2])
    programs = min(triton.cdiv(M, m) * triton.cdiv(columns, n), card_of(x).processors)
    matmul_tma_kernel[(programs,)](
        describe(x, [m, k]), w, epilogue.bias, residual, describe(out, [m, n // 2]), M, epilogue.scale,
        N=out.shape[1], K=K, ACTIVATION=epilogue.activation, **launch, **overlap(x),
    )  # fmt: skip
