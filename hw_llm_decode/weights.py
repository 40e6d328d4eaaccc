"""A model's tensors on their device, in the one layout that all backends share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from hw_llm_decode.checkpoint import Checkpoint
from hw_llm_decode.quantize import Pieces, as_published, quantized

Matrix = tuple[Tensor, ...]  # a weight and, if it is in fp8, its scales


@dataclass(frozen=True)
class Weights:
    """Layers ask for tensors by their published names. Each is read once, so models with other plans share it.

    On the meta device nothing is read: that sketches a model, to learn its size and its ops.
    """

    checkpoint: Checkpoint
    device: torch.device
    dtype: torch.dtype
    fp8: bool = False  # the matrices of a language model's layers are; all else is in `dtype`
    prefix: str = ""
    made: dict[str, Tensor] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.made.values())

    def under(self, name: str) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def sketch(self) -> "Weights":
        return Weights(self.checkpoint, torch.device("meta"), self.dtype, self.fp8)

    def tensor(self, name: str, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        return self.assembled(name, shape, lambda out: [(name, out)], dtype)

    def packed(self, rows: dict[str | None, int], *row_shape: int) -> Tensor:
        """Several tensors one after another, so that one launch serves them all. The name None stands for zeros."""
        return self.assembled(*packing(rows, row_shape))

    def assembled(self, key: str, shape: tuple[int, ...], pieces: Pieces, dtype: torch.dtype | None = None) -> Tensor:
        """A tensor whose `pieces` are read straight into their places, so that no second copy is ever held."""
        return self.derived(key, lambda: self._read(shape, pieces, dtype))

    def packed_matrix(self, rows: dict[str | None, int], columns: int) -> Matrix:
        return self.matrix(*packing(rows, (columns,)))

    def matrix(self, key: str, shape: tuple[int, ...], pieces: Pieces | None = None) -> Matrix:
        """`assembled`, for a weight or a stack of them that may be in fp8. Only one is ever held unrounded."""
        pieces = pieces or (lambda out: [(key, out)])
        if not self.fp8:
            return (self.assembled(key, shape, pieces),)
        keys = self.prefix + key, f"{self.prefix}{key} scales"
        if keys[0] not in self.made:
            self.made.update(zip(keys, self._read_fp8(shape, pieces), strict=True))
        return tuple(self.made[each] for each in keys)

    def derived(self, key: str, make: Callable[[], Tensor]) -> Tensor:
        if self.prefix + key not in self.made:
            self.made[self.prefix + key] = make()
        return self.made[self.prefix + key]

    def _read(self, shape: tuple[int, ...], pieces: Pieces, dtype: torch.dtype | None = None) -> Tensor:
        out = torch.zeros(shape, dtype=dtype or self.dtype, device=self.device)
        if not out.is_meta:
            for name, piece in pieces(out):
                self.checkpoint.read_into(self.prefix + name, piece)
        return out

    def _read_fp8(self, shape: tuple[int, ...], pieces: Pieces) -> tuple[Tensor, Tensor]:
        def in_full(out: Tensor) -> list[tuple[str, Tensor]]:
            return [(self.prefix + name, piece) for name, piece in pieces(out)]

        names = (name for name, _ in in_full(torch.empty(shape, device="meta")))
        if self.device.type != "meta" and all(map(self.checkpoint.has_scales, names)):
            return as_published(self.checkpoint, shape, in_full, self.device)
        return quantized(self._read(shape, pieces))


def packing(rows: dict[str | None, int], row_shape: tuple[int, ...]) -> tuple[str, tuple[int, ...], Pieces]:
    """The key, the shape and the pieces of tensors that lie one after another."""

    def pieces(out: Tensor) -> list[tuple[str, Tensor]]:
        return [(name, piece) for name, piece in zip(rows, out.split([*rows.values()]), strict=True) if name]

    return "+".join(map(str, rows)), (sum(rows.values()), *row_shape), pieces
