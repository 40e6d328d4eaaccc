"""Watch how an op gets its result. A launcher may allocate, fill, view, copy and cast; the rest is the kernel's."""

import ast
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from hw_course.check.reply import Violation
from hw_kernels.backends import PACKAGE
from hw_kernels.cpu.dispatch import Launch, by_device, is_fp8, launching_with, tensors_in
from hw_kernels.cpu.sanitizer import Sanitizer
from hw_kernels.foreign import ForeignKernel
from hw_kernels.storage import storage_of
from scratch_reference import Op

ALLOCATES = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
FILLS = {"fill", "zero", "zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
COPIES = {"copy", "clone", "_to_copy", "cat", "stack", "constant_pad_nd", "repeat", "_unsafe_view", "lift_fresh"}
READS_ON_HOST = {"item", "tolist", "numpy", "__array__", "__dlpack__", "_local_scalar_dense"}
HARNESS = ("hw_course", "hw_kernels", "scratch_reference", "time", "torch.cuda", "torch.testing", "triton.testing")

POISON = 0x7FA5  # repeated, these bits are a huge integer, and in every float type a NaN that no arithmetic makes
FP8_POISON = 0xFF  # fp8's negative NaN; a cast makes only the positive one


def is_poison(x: Tensor) -> Tensor:
    if x.itemsize == 1:
        return (x.view(torch.uint8) == FP8_POISON) & is_fp8(x)
    flat = x.clone(memory_format=torch.contiguous_format).view(-1)  # `contiguous` keeps any stride on an axis of size 1
    return (flat.view(torch.int16).view(-1, x.itemsize // 2) == POISON).all(dim=1).view(x.shape)


def poison(x: Tensor) -> None:
    word, pattern = (torch.uint8, FP8_POISON) if is_fp8(x) else (torch.int16, POISON)
    x.new_empty(0, dtype=word).set_(x.untyped_storage()).fill_(pattern)


class LauncherWatch(TorchDispatchMode):
    """Follows values from storage to storage, through PyTorch's ops and Triton's launches.

    A violation is recorded and not raised, so that an `except` in the student's code cannot hide it.
    """

    def __init__(self, file: Path, inputs: Sequence[Any], launch: Launch | None = None, poisons: bool = True) -> None:
        super().__init__()
        self.poisons = poisons
        self.folder, self.launch = file.parent.resolve(), launch or by_device
        self.sanitizer = launch if isinstance(launch, Sanitizer) else None
        self.held = list(tensors_in(*inputs))  # kept alive, so that no other tensor can reuse their addresses
        self.from_inputs = {storage_of(x) for x in self.held}
        self.from_kernels: set[int] = set()
        self.from_floats = {storage_of(x) for x in self.held if x.is_floating_point()}  # even if viewed as integers
        self.has_floats = bool(self.from_floats)
        self.stream = torch.cuda.current_stream() if self.held[0].is_cuda else None
        self.launches = 0
        self.violation: Violation | None = None
        self.narrowing: str | None = None
        self.trusted = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or PyTorch would import its compiler, which takes seconds

    @contextmanager
    def watching(self) -> Iterator[None]:
        start = threading.Thread.start

        def start_noted(thread: threading.Thread) -> None:  # PyTorch's modes see only the thread that entered them
            self.note("another thread", "starts a thread")
            start(thread)

        with launching_with(self._launch), patch.object(threading.Thread, "start", start_noted), _HostReads(self), self:
            yield

    def handed_in(self, part: Op) -> Op:
        """Wrap an op that is passed to a layer. A call to that op counts as a launch."""

        def run(*args: Any, **kwargs: Any) -> Any:
            with self._trusting():
                result = part(*args, **kwargs)
            outputs = list(tensors_in(result if result is not None else [*args, *kwargs.values()]))
            self.launches += 1
            self.held += outputs
            self.from_inputs.update(map(storage_of, outputs))
            self.from_kernels.update(map(storage_of, outputs))
            return result

        return run

    def note(self, mistake: str, what: str) -> None:
        if self.violation is None and not self.trusted:
            self.violation = Violation(mistake, f"{self.line()} {what}")

    def line(self) -> str:
        own = [frame for frame in traceback.extract_stack() if self.folder in Path(frame.filename).parents]
        return f"{Path(own[-1].filename).name}:{own[-1].lineno}, `{own[-1].line}`," if own else "The op"

    def __torch_dispatch__(self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name, sources = op.overloadpacket.__name__.rstrip("_"), list(tensors_in(*args, *(kwargs or {}).values()))
        result = op(*args, **(kwargs or {}))
        results = list(tensors_in(result))
        self.held += results
        self.from_floats |= self.from_inputs & {storage_of(x) for x in sources if x.is_floating_point()}
        if name in ALLOCATES:
            if self.poisons:
                with self._trusting():
                    poison(result)
        elif name in READS_ON_HOST:
            self.note("reads on the host", "brings a tensor's values to the host")
        elif not (op.is_view or name in FILLS):
            if not (name in COPIES or self._is_bookkeeping(sources)):
                mistake = "fallback in except" if sys.exception() else "calls torch"
                self.note(mistake, f"computes with PyTorch's `{name}`")
            elif any(map(is_fp8, results)) and any(map(self._is_wide_data, sources)):
                self.note("calls torch", "rounds to fp8 with PyTorch")
            self._derived(sources, results)
        return result

    def _is_bookkeeping(self, sources: Sequence[Tensor]) -> bool:
        """A launcher may compute with constants, and with positions and counts if the op's real work is on floats."""
        from_inputs = [x for x in sources if storage_of(x) in self.from_inputs]
        on_floats = any(x.is_floating_point() or storage_of(x) in self.from_floats for x in sources)
        return not from_inputs or (self.has_floats and not on_floats)

    def _is_wide_data(self, x: Tensor) -> bool:
        return storage_of(x) in self.from_inputs and not is_fp8(x)

    def _derived(self, sources: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        for storages in (self.from_inputs, self.from_kernels, self.from_floats):
            if any(storage_of(x) in storages for x in sources):
                storages.update(map(storage_of, results))
        narrow = any(x.is_floating_point() and x.itemsize == 2 for x in results)
        if narrow and any(x.dtype == torch.float32 for x in sources):
            self.narrowing = self.narrowing or self.line().rstrip(",")

    def _launch(self, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        foreign = isinstance(kernel, ForeignKernel)
        home = (kernel.file if foreign else Path(kernel.fn.__code__.co_filename)).resolve()
        if PACKAGE.resolve() in home.parents and PACKAGE.resolve() not in self.folder.parents:
            self.note("borrowed kernel", f"launches the course's own {kernel.name if foreign else kernel.__name__}")
        if self.stream and torch.cuda.current_stream() != self.stream:
            self.note("side stream", "launches on a stream of its own")
        tensors = list(tensors_in(*args, *kwargs.values()))
        self.held += tensors
        self.launches += 1
        if callable(grid := kwargs.get("grid")):  # Triton calls it during the launch, but it is the student's code
            kwargs["grid"] = partial(self._watching_grid, grid)
        with self._trusting():
            compiled = self.launch(kernel, *args, **kwargs)
        given = set(map(storage_of, tensors))  # only the interpreter shows which of them it reads and writes
        loaded, stored = (self.sanitizer.loaded, self.sanitizer.stored) if self.sanitizer else (given, given)
        if loaded & self.from_inputs:
            self.from_inputs |= stored
            self.from_kernels |= stored
        return compiled

    def _watching_grid(self, grid: Callable[[Any], Any], meta: Any) -> Any:
        self.trusted = False
        try:
            with self:
                return grid(meta)
        finally:
            self.trusted = True

    @contextmanager
    def _trusting(self) -> Iterator[None]:
        before, self.trusted = self.trusted, True
        try:
            with _disable_current_modes():
                yield
        finally:
            self.trusted = before


class _HostReads(TorchFunctionMode):
    """`.numpy()` and `.tolist()` never reach the dispatcher."""

    def __init__(self, watch: LauncherWatch) -> None:
        super().__init__()
        self.watch = watch

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in READS_ON_HOST:
            self.watch.note("reads on the host", f"brings a tensor's values to the host with `{function.__name__}`")
        return function(*args, **(kwargs or {}))


def violation_in_source(file: Path) -> Violation | None:
    """Violations that a run would miss: a CPU has no streams, and calling a borrowed helper is not a launch."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Attribute | ast.Import | ast.ImportFrom):
            text = ast.unparse(node)
            if re.search(r"cuda\.(Stream|stream|set_stream)$", text):
                return Violation("side stream", f"{file.name}:{node.lineno} uses {text}")
            if re.search(r"hw_kernels(\.| import )(example|tuned|track)", text) and PACKAGE not in file.parents:
                return Violation("borrowed kernel", f"{file.name}:{node.lineno} has `{text}`")
    return None


def guard_harness() -> Callable[[], str | None]:
    """Remember the checker's and the timers' functions. The returned function names one that has been replaced."""
    modules = [module for name, module in sys.modules.items() if name.startswith(HARNESS) or name == "torch"]
    owners: list[Any] = [*modules, Tensor, torch.cuda.Event, LauncherWatch, Sanitizer]
    before = [(owner, name, value) for owner in owners for name, value in vars(owner).items() if _is_code(value)]

    def changed() -> str | None:
        for owner, name, value in before:
            if (now := vars(owner).get(name)) is not value and not _is_torchs(now):
                return f"{owner.__name__}.{name}"
        return None

    return changed


def _is_torchs(function: Any) -> bool:
    """Parts of PyTorch wrap others when they are first imported."""
    return getattr(getattr(function, "__code__", None), "co_filename", "").startswith(torch.__path__[0])


def _is_code(value: Any) -> bool:
    return callable(value) and not isinstance(value, ModuleType)
