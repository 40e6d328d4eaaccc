"""Record which program of an interpreted launch touched each element of each argument."""

import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor
from triton.runtime.interpreter import interpreter_builder as builder
from triton.runtime.jit import JITFunction

from hw_kernels.cpu.sanitizer import NOBODY, SEVERAL, Sanitizer, View


@dataclass
class Footprint:
    """The accesses to one argument. For each kind of access and each offset: a program's number, NOBODY or SEVERAL."""

    tensor: Tensor
    programs: dict[str, np.ndarray] = field(default_factory=dict)

    def by_element(self, kind: str) -> np.ndarray:
        """The programs that made this kind of access, in the tensor's own shape."""
        programs = self.programs[kind]
        strides = [stride * programs.itemsize for stride in self.tensor.stride()]
        return np.lib.stride_tricks.as_strided(programs, self.tensor.shape, strides)


@dataclass
class Launched:
    """Programs are numbered in the order in which they are interpreted: the grid's last axis goes fastest."""

    kernel: str
    grid: tuple[int, ...]
    constants: dict[str, Any]
    footprints: dict[str, Footprint] = field(default_factory=dict)  # by the name of the kernel's parameter

    def number_of(self, program: tuple[int, ...]) -> int | None:
        """Return None if the grid has no such program. Trailing axes that have only one program may be omitted."""
        ids, grid = ((*each, *[filler] * 3)[:3] for each, filler in ((program, 0), (self.grid, 1)))
        complete = all(size == 1 for size in self.grid[len(program) :])
        inside = all(index < size for index, size in zip(ids, grid, strict=True))
        return int(np.ravel_multi_index(ids, grid)) if complete and inside else None


class Recorder(Sanitizer):
    """A way to launch kernels that keeps their footprints, even if a kernel fails. `only` records just one program."""

    def __init__(self, only: tuple[int, ...] | None = None) -> None:
        super().__init__(poison=False)
        self.only = only
        self.launches: list[Launched] = []

    def __call__(self, kernel: JITFunction, *args: Any, **kwargs: Any) -> None:
        grid = kwargs.pop("grid")

        def noted_grid(arguments: dict[str, Any]) -> tuple[int, ...]:
            shape = tuple(map(operator.index, grid(arguments) if callable(grid) else grid))
            constants = {each.name: arguments[each.name] for each in kernel.params if each.is_constexpr}
            self.launches.append(Launched(kernel.__name__, shape, constants))
            return shape

        super().__call__(kernel, *args, grid=noted_grid, **kwargs)

    def new_argument(self, name: str, tensor: Tensor, tag: int) -> View:
        footprints = self.launches[-1].footprints
        while name in footprints:  # a tuple of tensors
            name += "'"
        footprints[name] = Footprint(tensor)
        return super().new_argument(name, tensor, tag)

    def touched(self, kind: str, argument: View, offsets: np.ndarray, values: np.ndarray | None) -> None:
        super().touched(kind, argument, offsets, values)
        launch, me = self.launches[-1], int(np.ravel_multi_index(builder.grid_idx, builder.grid_dim))
        if self.only is None or launch.number_of(self.only) == me:
            programs = launch.footprints[argument.name].programs
            if kind not in programs:
                programs[kind] = np.full(argument.span, NOBODY, np.int32)
            programs[kind][offsets] = np.where(np.isin(programs[kind][offsets], (NOBODY, me)), me, SEVERAL)
