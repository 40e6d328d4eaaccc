"""Steps that the fused kernels do on blocks that are already in registers."""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)  # the hardware's exponential has base 2


@triton.jit
def load_row(ptr, columns, width):
    """Load a row in fp32. The result is zero past the row's end, and if `ptr` is None."""
    if ptr is None:
        return 0.0
    else:
        return tl.load(ptr + columns, mask=columns < width, other=0.0).to(tl.float32)


@triton.jit
def inverse_rms(x, eps, WIDTH: tl.constexpr):
    return tl.rsqrt(tl.sum(x * x, axis=1, keep_dims=True) / WIDTH + eps)


@triton.jit
def normalize(x, columns, eps, WIDTH: tl.constexpr, CENTRE: tl.constexpr):
    """Scale rows [rows, BLOCK] to unit root mean square. If CENTRE, subtract the mean first, as LayerNorm does."""
    if CENTRE:
        x = tl.where(columns < WIDTH, x - tl.sum(x, axis=1, keep_dims=True) / WIDTH, 0.0)
    return x * inverse_rms(x, eps, WIDTH)


@triton.jit
def load_rotated(row_ptrs, d, inside, cos_ptrs, sin_ptrs, PAIRS: tl.constexpr):
    """Load channels d of some rows, and apply RoPE to them. Channel i is paired with channel i + PAIRS.

    If PAIRS is 0, this is a plain load.
    """
    x = tl.load(row_ptrs + d, mask=inside, other=0.0)
    if PAIRS > 0:
        is_a, pair, turns = d < PAIRS, d % PAIRS, inside & (d < 2 * PAIRS)
        partner = tl.load(row_ptrs + tl.where(is_a, d + PAIRS, d - PAIRS), mask=turns, other=0.0).to(tl.float32)
        cos = tl.load(cos_ptrs + pair, mask=turns, other=1.0)
        sin = tl.load(sin_ptrs + pair, mask=turns, other=0.0)
        x = (x * cos + tl.where(is_a, -partner, partner) * sin).to(x.dtype)
    return x


@triton.jit
def weight_rows(tile, N: tl.constexpr, ACTIVATION: tl.constexpr, BLOCK_N: tl.constexpr):
    """The BLOCK_N rows of a weight that one tile multiplies by, and the columns of the output that it makes.

    For SwiGLU, gate rows and up rows alternate, so that each thread holds both the gate and the up of its outputs. Rows
    past the end repeat the last row, so the loads need no mask.
    """
    row = tile * BLOCK_N + tl.arange(0, BLOCK_N)
    if ACTIVATION == "swiglu":
        columns = tile * (BLOCK_N // 2) + tl.arange(0, BLOCK_N // 2)
        row = tl.minimum(row // 2, N - 1) + row % 2 * N
    else:
        columns = row
        row = tl.minimum(row, N - 1)
    return row.to(tl.int64), columns[None, :]


@triton.jit
def activate(y, ACTIVATION: tl.constexpr, OUT: tl.constexpr):
    """Activate y [rows, BLOCK_N], which is ordered as in `weight_rows`, for output type OUT.

    SwiGLU halves the width.
    """
    if ACTIVATION == "gelu" and OUT.primitive_bitwidth == 32:
        y = y * 0.5 * (1 + tl.erf(y * 0.7071067811865476))
    elif ACTIVATION == "gelu":
        # erf costs half as much as the matmul before it. This approximation is within 3e-5 of the exact GELU, which is
        # less than the rounding error of 16 bits.
        square = tl.minimum(y * y, 49.0)
        y = y / (1 + tl.exp2(y * (-2.3011213 + square * (-0.1067757 + square * 0.00101426))))
    if ACTIVATION == "swiglu":
        gate, up = tl.split(tl.reshape(y, [y.shape[0], y.shape[1] // 2, 2]))
        y = gate * tl.sigmoid(gate) * up
    return y


@triton.jit
def attend(scores, v, top, total, acc, scale):
    """Add a tile of keys to an online softmax. `top` is in base-2 units, and `scale` converts scores to those units."""
    new_top = tl.maximum(top, tl.max(scores, axis=1) * scale)
    shrink = tl.exp2(top - new_top)
    p = tl.exp2(scores * scale - new_top[:, None])
    return new_top, total * shrink + tl.sum(p, axis=1), tl.dot(p.to(v.dtype), v, acc * shrink[:, None])


@triton.jit
def count_ahead(mine, other):
    """For the same values as a column and as a row: how many are ahead of each. The lower index wins a tie."""
    index = tl.arange(0, mine.shape[0])
    return tl.sum(tl.where(index[None, :] < index[:, None], other >= mine, other > mine).to(tl.int32), axis=1)


@triton.jit
def find_group(tile, counts, BLOCK_M: tl.constexpr):
    """Groups of `counts` rows are cut into tiles. Returns a mask of this tile's group, and the tile's first row in it.

    The mask is all false for a tile that is in no group.
    """
    tiles = tl.cdiv(counts, BLOCK_M)
    before = tl.cumsum(tiles) - tiles
    mine = (before <= tile) & (tile < before + tiles)
    return mine, tl.sum(tl.where(mine, tile - before, 0)) * BLOCK_M
