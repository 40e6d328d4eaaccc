"""A model's tensors on their device, in the one layout that all backends share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from hw_llm_decode.checkpoint import Checkpoint


@dataclass(frozen=True)
class Weights:
    """Layers ask for tensors by their published names. Each is read once, so models with other plans share it.

    On the meta device nothing is read: that sketches a model, to learn its size and its ops.
    """

    checkpoint: Checkpoint
    device: torch.device
    dtype: torch.dtype
    prefix: str = ""
    made: dict[str, Tensor] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.made.values())

    def under(self, name: str) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def sketch(self) -> "Weights":
        return Weights(self.checkpoint, torch.device("meta"), self.dtype)

    def tensor(self, name: str, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        return self.assembled(name, shape, lambda out: [(name, out)], dtype)

    def packed(self, rows: dict[str | None, int], *row_shape: int) -> Tensor:
        """Several tensors one after another, so that one launch serves them all. The name None stands for zeros."""

        def pieces(out: Tensor) -> Iterable[tuple[str, Tensor]]:
            return [(name, piece) for name, piece in zip(rows, out.split([*rows.values()]), strict=True) if name]

        return self.assembled("+".join(map(str, rows)), (sum(rows.values()), *row_shape), pieces)

    def assembled(
        self,
        key: str,
        shape: tuple[int, ...],
        pieces: Callable[[Tensor], Iterable[tuple[str, Tensor]]],
        dtype: torch.dtype | None = None,
    ) -> Tensor:
        """A tensor whose `pieces` are read straight into their places, so that no second copy is ever held."""

        def read() -> Tensor:
            out = torch.zeros(shape, dtype=dtype or self.dtype, device=self.device)
            if not out.is_meta:
                for name, piece in pieces(out):
                    self.checkpoint.read_into(self.prefix + name, piece)
            return out

        return self.derived(key, read)

    def derived(self, key: str, make: Callable[[], Tensor]) -> Tensor:
        if self.prefix + key not in self.made:
            self.made[self.prefix + key] = make()
        return self.made[self.prefix + key]
