"""Eight-bit floats. e4m3 has three mantissa bits and a maximum of 448, so each block of a matrix gets its own scale.

A matrix is then a pair: fp8 values [rows, columns], and fp32 scales, one for each block. The original number is value ×
scale. Blocks at the bottom and right edges may be smaller than the others.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from scratch_reference.dense import linear

FP8 = torch.float8_e4m3fn
LARGEST = 448.0
DEPTH = 128  # a product's operands have one scale for this many steps along K


def _spread(scales: Tensor, rows: int, columns: int, like: Tensor) -> Tensor:
    """One scale for each block of rows × columns -> one scale for each element of `like`."""
    height, width = like.shape[-2:]
    return scales.repeat_interleave(rows, dim=-2)[..., :height, :].repeat_interleave(columns, dim=-1)[..., :width]


def cast_per_block(x: Tensor, rows: int = 128, columns: int = 128, round_scale: bool = False) -> tuple[Tensor, Tensor]:
    """Scale each block so that its largest magnitude is 448, and round to fp8, with ties to even.

    x [T, H] -> fp8 values [T, H], and fp32 scales [⌈T / rows⌉, ⌈H / columns⌉]

    With `round_scale`, each scale is rounded up to a power of two. All the arithmetic is in fp32. Its order is part of
    the specification, because a kernel must give the same bits, and x · (448 / top) is not always x / (top / 448). A
    block that holds a NaN or an infinity may give any result, but it must not affect other blocks.
    """
    x = x.float()
    padded = F.pad(x.abs(), (0, -x.shape[1] % columns, 0, -len(x) % rows))
    top = padded.unflatten(1, (-1, columns)).unflatten(0, (-1, rows)).amax(dim=(1, 3)).clamp(min=1e-4)
    largest = torch.full_like(top, LARGEST)  # given a plain number, PyTorch would multiply by a reciprocal
    scales, stretch = top / largest, largest / top
    if round_scale:
        mantissa, _ = scales.frexp()  # in [0.5, 1), and exactly 0.5 for a power of two
        scales = scales.where(mantissa == 0.5, scales / mantissa)
        stretch = 1 / scales
    return (x * _spread(stretch, rows, columns, x)).clamp(-LARGEST, LARGEST).to(FP8), scales


def cast_per_token(x: Tensor, group: int = 128, round_scale: bool = False) -> tuple[Tensor, Tensor]:
    """Blocks of one row and `group` columns.   x [T, H] -> fp8 values [T, H], fp32 scales [T, ⌈H / group⌉]"""
    return cast_per_block(x, 1, group, round_scale)


def cast_per_channel(x: Tensor, round_scale: bool = False) -> tuple[Tensor, Tensor]:
    """Blocks of 128 rows and one column.   x [T, H] -> fp8 values [T, H], fp32 scales [⌈T / 128⌉, H]"""
    return cast_per_block(x, 128, 1, round_scale)


def cast_back(values: Tensor, scales: Tensor, rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    """Multiply in fp32.   fp8 values [T, H], fp32 scales [⌈T / rows⌉, ⌈H / columns⌉] -> [T, H], in `dtype`"""
    return (values.float() * _spread(scales.float(), rows, columns, values)).to(dtype)


def _numbers(values: Tensor, scales: Tensor | None) -> Tensor:
    """The numbers that a product's operand represents, in fp32 or wider."""
    if scales is None:
        return values.to(torch.promote_types(values.dtype, torch.float32))
    if values.dtype == FP8:  # fp8 has only 256 values, and on a CPU a table lookup is five times as fast as a cast
        table = torch.arange(256, dtype=torch.uint8, device=values.device).view(FP8).float()
        values = table.index_select(0, values.view(torch.uint8).flatten().int()).view(values.shape)
    return values.to(scales.dtype) * _spread(scales, _block_rows(values, scales), DEPTH, values)


def _block_rows(values: Tensor, scales: Tensor) -> int:
    return 1 << (-(-values.shape[-2] // scales.shape[-2]) - 1).bit_length()


def fp8_linear(
    x: Tensor,
    x_scales: Tensor | None,
    weight: Tensor,
    weight_scales: Tensor,
    out_dtype: torch.dtype,
    residual: Tensor | None = None,
    scale: float = 1.0,
) -> Tensor:
    """(x · weightᵀ) · scale + residual. Each 128-step product along K is multiplied by both scales, and summed in fp32.

    fp8 x [M, K], x_scales [M, ⌈K / 128⌉], fp8 weight [N, K], weight_scales [⌈N / rows⌉, ⌈K / 128⌉], residual [M, N]
    -> [M, N], in `out_dtype`

    `rows` is usually 128. It is a smaller power of two if the weight packs several matrices, and one of them ends
    inside a block. The shapes determine `rows`. If `x_scales` is None, x is in `out_dtype`, and only the weight is fp8.
    """
    x, weight = _numbers(x, x_scales), _numbers(weight, weight_scales)
    return linear(x, weight, residual=residual, scale=scale, out_dtype=out_dtype)


def fp8_grouped_linear(
    x: Tensor,
    x_scales: Tensor | None,
    weight: Tensor,
    weight_scales: Tensor,
    starts: Tensor,
    counts: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    """`grouped_linear`, with the operands of `fp8_linear`.

    x [rows, K], weight [experts, N, K], weight_scales [experts, ⌈N / rows⌉, ⌈K / 128⌉] -> [rows, N], in `out_dtype`
    """
    x, out = _numbers(x, x_scales), x.new_zeros(len(x), weight.shape[1], dtype=out_dtype)
    for expert, (start, count) in enumerate(zip(starts.tolist(), counts.tolist(), strict=True)):
        if count:
            rows = slice(start, start + count)
            out[rows] = linear(x[rows], _numbers(weight[expert], weight_scales[expert]))
    return out
