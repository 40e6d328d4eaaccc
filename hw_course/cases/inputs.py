"""Random tensors for a case."""

import math
from typing import Any

import torch
from torch import Tensor

from scratch_reference.fp8 import DEPTH, FP8, LARGEST
from scratch_reference.int4 import GROUP, PER_WORD


class Maker:
    """Makes one case's inputs, at the case's magnitude. A strided case gets views, with NaN in the gaps."""

    def __init__(self, seed: int, dtype: torch.dtype, device: torch.device, magnitude: float, strided: bool) -> None:
        self.dtype, self.device, self.magnitude, self.strided = dtype, device, magnitude, strided
        self.generator = torch.Generator(device).manual_seed(seed)
        self.made = 0

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def input(self, *shape: int) -> Tensor:
        return self.place(self.normal(*shape) * self.magnitude)

    def weight(self, *shape: int) -> Tensor:
        return self.place(self.normal(*shape) / math.sqrt(shape[-1]))

    def fp8(self, *shape: int, rows: int = 128, columns: int = DEPTH, size: float = 1) -> tuple[Tensor, Tensor]:
        """Values and scales, in blocks of `rows` × `columns`, for numbers of about this size. No two scales match."""
        *stack, height, width = shape
        scales = (self.normal(*stack, -(-height // rows), -(-width // columns)) / 2).exp() * size / 100
        return self.fp8_values(*shape), self.place(scales, torch.float32)

    def fp8_weight(self, *shape: int, rows: int = 128) -> tuple[Tensor, Tensor]:
        return self.fp8(*shape, rows=rows, size=shape[-1] ** -0.5)

    def fp8_values(self, *shape: int) -> Tensor:
        return self.place(self.normal(*shape).mul_(100).clamp_(-LARGEST, LARGEST), FP8)

    def int4_weight(self, *shape: int) -> tuple[Tensor, Tensor]:
        """Words of random bits, and scales of both signs."""
        *rows, K = shape
        size = *rows, -(-K // PER_WORD)
        words = torch.randint(-(2**31), 2**31, size, generator=self.generator, device=self.device, dtype=torch.int32)
        return self.place(words, torch.int32), self.place(self.normal(*rows, -(-K // GROUP)) / math.sqrt(21 * K))

    def gain(self, width: int) -> Tensor:
        return self.place(1 + self.normal(width) / 2)

    def bias(self, width: int) -> Tensor:
        """A trained bias may hold exact zeros."""
        values = self.normal(width)
        values[5::11] = 0
        return self.place(values)

    def angles(self, *shape: int) -> tuple[Tensor, Tensor]:
        angles = 3 * self.normal(*shape)
        return self.place(angles.cos(), torch.float32), self.place(angles.sin(), torch.float32)

    def shuffled(self, *shape: int) -> Tensor:
        """Each row holds the numbers from 0 to width - 1, in a random order."""
        return self.normal(*shape).argsort(dim=-1)

    def integers(self, values: Any, dtype: torch.dtype = torch.int32) -> Tensor:
        return self.place(torch.as_tensor(values, device=self.device), dtype)

    def place(self, values: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        values = values.to(dtype or self.dtype).contiguous()
        if not self.strided:
            return values
        self.made += 1  # each tensor gets different strides, so a kernel that mixes them up fails
        room = [size + 1 for size in values.shape[:-1]] + [values.shape[-1] + 2 + self.made]
        whole = values.new_full(room, math.nan if values.is_floating_point() else 0)
        return whole[tuple(slice(1, 1 + size) for size in values.shape)].copy_(values)


class BlankMaker(Maker):
    """Leaves large tensors unfilled, because the compiler needs only shapes, types and alignments."""

    def input(self, *shape: int) -> Tensor:
        return self.place(torch.empty(shape, dtype=self.dtype))

    weight = input

    def fp8_values(self, *shape: int) -> Tensor:
        return self.place(torch.empty(shape, dtype=FP8), FP8)
