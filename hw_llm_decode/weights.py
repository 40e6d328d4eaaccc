"""A model's tensors on their device, in the one layout that all backends share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

import torch
from torch import Tensor

from hw_kernels.guard import protected
from hw_llm_decode.checkpoint import Checkpoint
from hw_llm_decode.quantize import Pieces, as_published, in_four_bits, quantized


class Format(StrEnum):
    FULL = "full"  # in the model's dtype
    FP8 = "fp8"  # with a scale for each block of 128 × 128
    INT4 = "int4"  # packed in int32, with a scale for each 32 weights of a row


class Weight(NamedTuple):
    """A matrix of a decoder's layer, or a stack of them. Only `Products` needs to know its format."""

    values: Tensor
    scales: Tensor | None
    format: Format


@dataclass(frozen=True)
class Weights:
    """Layers ask for tensors by their published names. Each tensor is read once, and shared by models with any plan.

    On the meta device nothing is read. `sketch` uses that device to find a model's size and its ops.
    """

    checkpoint: Checkpoint
    device: torch.device
    dtype: torch.dtype
    fp8: bool = False  # If true, the layers' matrices are stored in fp8. All other tensors use dtype.
    prefix: str = ""
    made: dict[str, Tensor] = field(default_factory=dict)
    int4: bool = False  # If true, the feed-forward layers and an untied head have four bits, whatever `fp8` says.

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.made.values())

    @property
    def format(self) -> Format:
        return Format.INT4 if self.int4 else Format.FP8 if self.fp8 else Format.FULL

    @property
    def for_attention(self) -> "Weights":
        """Attention loses too much accuracy in four bits."""
        return replace(self, int4=False)

    def under(self, name: str) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def sketch(self) -> "Weights":
        return Weights(self.checkpoint, torch.device("meta"), self.dtype, self.fp8, int4=self.int4)

    def tensor(self, name: str, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        return self.assembled(name, shape, lambda out: [(name, out)], dtype)

    def table_and_head(self, table: str, head: str, shape: tuple[int, int], tied: bool) -> tuple[Tensor, Tensor]:
        """The embeddings and the head. A tied model stores either one, or both; if they differ, both are used."""
        if tied and self.device.type == "meta":
            head = table
        elif tied:
            names = self.checkpoint.distinct(self.prefix + table, self.prefix + head)
            table, head = (name.removeprefix(self.prefix) for name in (names[0], names[-1]))
        return self.tensor(table, *shape), self.tensor(head, *shape)

    def packed(self, rows: dict[str | None, int], *row_shape: int) -> Tensor:
        """Pack several tensors one after another, so that one launch can use them all. The name None means zeros."""
        return self.assembled(*packing(rows, row_shape))

    def assembled(self, key: str, shape: tuple[int, ...], pieces: Pieces, dtype: torch.dtype | None = None) -> Tensor:
        """A tensor whose `pieces` are read straight into their places, so that no second copy is ever held."""
        return self._once(key, lambda: self._read(shape, pieces, dtype))

    def packed_weight(self, rows: dict[str | None, int], columns: int) -> Weight:
        return self.weight(*packing(rows, (columns,)))

    def weight(self, key: str, shape: tuple[int, ...], pieces: Pieces | None = None) -> Weight:
        """Like `assembled`, but in the model's format. Only one unrounded weight is in memory at a time."""
        pieces = pieces or (lambda out: [(key, out)])
        if self.format is Format.FULL:
            return Weight(self.assembled(key, shape, pieces), scales=None, format=Format.FULL)
        keys = self.prefix + key, f"{self.prefix}{key} scales"
        if keys[0] not in self.made:
            self.made.update(zip(keys, self._read_rounded(shape, pieces), strict=True))
        return Weight(self.made[keys[0]], self.made[keys[1]], self.format)

    def derived(self, key: str, make: Callable[[], Tensor]) -> Tensor:
        return self._once(key, lambda: protected(make()))

    def _once(self, key: str, make: Callable[[], Tensor]) -> Tensor:
        if self.prefix + key not in self.made:
            self.made[self.prefix + key] = make()
        return self.made[self.prefix + key]

    def _read(self, shape: tuple[int, ...], pieces: Pieces, dtype: torch.dtype | None = None) -> Tensor:
        out = torch.zeros(shape, dtype=dtype or self.dtype, device=self.device)
        if not out.is_meta:
            for name, piece in pieces(out):
                self.checkpoint.read_into(self.prefix + name, piece)
        return protected(out)

    def _read_rounded(self, shape: tuple[int, ...], pieces: Pieces) -> tuple[Tensor, Tensor]:
        def in_full(out: Tensor) -> list[tuple[str, Tensor]]:
            return [(self.prefix + name, piece) for name, piece in pieces(out)]

        names = (name for name, _ in in_full(torch.empty(shape, device="meta")))
        if self.int4:
            values, scales = in_four_bits(self._read(shape, pieces))
        elif self.device.type != "meta" and all(map(self.checkpoint.has_scales, names)):
            values, scales = as_published(self.checkpoint, shape, in_full, self.device)
        else:
            values, scales = quantized(self._read(shape, pieces))
        return protected(values), protected(scales)


def packing(rows: dict[str | None, int], row_shape: tuple[int, ...]) -> tuple[str, tuple[int, ...], Pieces]:
    """The key, the shape and the pieces of tensors that lie one after another."""

    def pieces(out: Tensor) -> list[tuple[str, Tensor]]:
        return [(name, piece) for name, piece in zip(rows, out.split([*rows.values()]), strict=True) if name]

    return "+".join(map(str, rows)), (sum(rows.values()), *row_shape), pieces
