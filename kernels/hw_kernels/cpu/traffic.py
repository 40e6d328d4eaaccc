"""Count the bytes that an interpreted kernel loads and stores."""

from typing import Any

import numpy as np
from triton.runtime.jit import JITFunction

from hw_kernels.cpu.bounds import Argument, BoundsCheck


class ByteCounter(BoundsCheck):
    """A way to launch kernels that returns the bytes of all the lanes that were not masked off."""

    def __call__(self, kernel: JITFunction, *args: Any, **kwargs: Any) -> int:
        self.nbytes = 0
        super().__call__(kernel, *args, **kwargs)
        return self.nbytes

    def touched(self, kind: str, argument: Argument, offsets: np.ndarray, values: np.ndarray | None) -> None:
        self.nbytes += len(offsets) * argument.tensor.itemsize
