"""Weights in fp8 or in four bits: rounded as they are loaded, or taken as they were published.

`scratch_reference.fp8` and `scratch_reference.int4` describe the two formats.
"""

from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_kernels.errors import UserError
from hw_llm_decode.checkpoint import Checkpoint
from scratch_reference.fp8 import DEPTH, FP8, cast_per_block
from scratch_reference.int4 import GROUP, PER_WORD

ROWS_AT_A_TIME = 4096  # so that the fp32 copies stay small
Pieces = Callable[[Tensor], Iterable[tuple[str, Tensor]]]  # a packed tensor -> the stored name of each of its parts


def quantized(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Round to fp8 in blocks of 128 × 128. A stack of matrices is rounded one matrix at a time."""
    *stack, N, K = weight.shape
    values = torch.empty_like(weight, dtype=FP8)
    scales = weight.new_empty(*stack, -(-N // DEPTH), -(-K // DEPTH), dtype=torch.float32)
    if not weight.is_meta:
        for matrix, own_values, own_scales in zip(
            *(x.view(-1, *x.shape[-2:]) for x in (weight, values, scales)), strict=True
        ):
            own_values[:], own_scales[:] = cast_per_block(matrix)
    return values, scales


def in_four_bits(weight: Tensor) -> tuple[Tensor, Tensor]:
    """weight [..., K] -> its words and its scales. Each group's largest magnitude becomes −8, which has no opposite."""
    *rows, K = weight.shape
    words = weight.new_empty(*rows, -(-K // PER_WORD), dtype=torch.int32)
    scales = weight.new_empty(*rows, -(-K // GROUP))
    if not weight.is_meta:
        shifts = torch.arange(0, 32, 4, dtype=torch.int32, device=weight.device)
        parts = (x.flatten(0, -2).split(ROWS_AT_A_TIME) for x in (weight, words, scales))
        for part, own_words, own_scales in zip(*parts, strict=True):
            groups = F.pad(part.float(), (0, -K % GROUP)).unflatten(1, (-1, GROUP))
            own_scales[:] = groups.gather(2, groups.abs().argmax(dim=2, keepdim=True))[:, :, 0] / -8
            integers = (groups / own_scales[:, :, None]).nan_to_num(0).round().clamp(-8, 7)
            packed = ((integers.int() + 8).view(len(part), -1, PER_WORD) << shifts).sum(dim=2, dtype=torch.int32)
            own_words[:] = packed[:, : own_words.shape[1]]
    return words, scales


def as_published(
    checkpoint: Checkpoint, shape: tuple[int, ...], pieces: Pieces, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Pack stored fp8 matrices without rounding them again.

    A part may end inside a block. For example, V2-Lite's gate is 85½ blocks tall, so the blocks of `up`, which is
    packed after the gate, are not aligned. So we first give each row its own scales. Then we group the rows again, in
    the largest blocks whose rows all have the same scales.
    """
    values = torch.empty(shape, dtype=FP8, device=device)
    by_row = torch.empty(*shape[:-1], -(-shape[-1] // DEPTH), device=device)
    for (name, own_values), (_, own_scales) in zip(pieces(values), pieces(by_row), strict=True):
        checkpoint.read_into(name, own_values)
        stored = checkpoint.scales_by_row(name)
        if stored.numel() != own_scales.numel():
            raise UserError(
                f"{checkpoint.name}: {name} cannot be cut into experts, because a cut would fall inside a block of fp8 "
                "values; use --weights full"
            )
        own_scales.copy_(stored.view(own_scales.shape))

    rows = DEPTH
    while not by_row[..., ::rows, :].repeat_interleave(rows, dim=-2)[..., : shape[-2], :].equal(by_row):
        rows //= 2
    return values, by_row[..., ::rows, :].contiguous()
