"""Call a launcher without running its kernels, and predict the time of each launch that it makes."""

import linecache
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from hw_course.profile.chips import chip_named
from hw_course.profile.limits import ARITHMETIC, BANDWIDTH, LAUNCHES, LimitFinder
from hw_course.profile.model import COSTS, launch_us, soft_maximum, time_us
from hw_course.profile.picture import picture_of
from hw_course.profile.prediction import PredictedLaunch, Prediction, Unpredictable
from hw_course.profile.pytorch import PyTorchKernels, tensors_in
from hw_course.profile.traffic import USABLE, LaunchTraffic
from hw_course.profile.work import work_of
from hw_course.reports.units import size
from hw_kernels.assembly import Assembly, read_assembly
from hw_kernels.cards import Card, assume
from hw_kernels.cpu import dispatch
from hw_kernels.cpu.autotune import Choice, choosing
from hw_kernels.cpu.compiler import compile_with_lines
from hw_kernels.cpu.sampling import Sample, Sampler, TooLong, WholeRun
from hw_kernels.errors import UsageError, first_line
from hw_kernels.storage import storage_of

PYTORCH_LAUNCH_US, PYTORCH_EFFICIENCY = 1.8, 0.85  # of the card's ceilings
MOST_PROGRAMS_TO_RUN = 4096

_assemblies: dict[str, Assembly] = {}  # by the compiled kernel's hash


def as_installed(card: Card) -> AbstractContextManager[Any]:
    """A launcher may ask PyTorch about the GPU, for example to launch one program for each multiprocessor."""
    major, minor = divmod(card.capability, 10)
    gpu = SimpleNamespace(name=card.name, major=major, minor=minor, multi_processor_count=card.processors)
    return patch.multiple(
        torch.cuda,
        get_device_properties=lambda device=None: gpu,
        get_device_capability=lambda device=None: (major, minor),
    )


class Profiler:
    """A way to launch kernels that adds a prediction to `launches`."""

    def __init__(self, card: str) -> None:
        self.chip = chip_named(card)
        self.launches: list[PredictedLaunch] = []
        self.doubts: list[str] = []
        self.cached: dict[Any, Tensor] = {}  # the tensors in L2, by their storage, the most recently used last
        self.unwritten: dict[Any, Callable[[], None]] = {}  # for each integer output, the launch that would write it

    def predict(self, launcher: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Prediction:
        if not all(x.is_cpu for x in tensors_in(args, kwargs)):
            raise UsageError("`predict` takes tensors on the CPU; call .cpu() on them first")
        with self.watching():
            launcher(*args, **kwargs)
        return self.prediction()

    @contextmanager
    def watching(self) -> Iterator[None]:
        with (
            assume(self.chip.card),
            as_installed(self.chip.card),
            choosing(Choice(timer=self._try)),
            dispatch.launching_with(self),
            PyTorchKernels(self._note_pytorch, self.complete),
        ):
            yield

    def __call__(self, kernel: JITFunction, *args: Any, **kwargs: Any) -> None:
        if not dispatch.can_interpret(kernel):
            raise Unpredictable("only Triton kernels can be traced, and this one is in Gluon, CUDA C or cuTile")
        with _disable_current_modes(), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            assembly = self._compile(kernel, *args, **kwargs)
            self.complete(list(dispatch.tensors_in(*args, *kwargs.values())))
            sample = self._sample(kernel, *args, **kwargs)
            if sample.programs:
                cached = {name for name, each in sample.arguments.items() if storage_of(each.tensor) in self.cached}
                traffic = LaunchTraffic(sample, assembly, self.chip, cached)
                self.launches.append(self._predict(traffic, bool(kwargs.get("launch_pdl"))))
                self._remember(traffic, partial(self._run_whole, sample, kernel, *args, **kwargs))

    def prediction(self) -> Prediction:
        if not self.launches:
            raise Unpredictable("there is no time to predict, because the call launched no kernel")
        return Prediction(self.chip.card.name, self.launches, self.doubts)

    def complete(self, tensors: list[Tensor]) -> None:
        """Integers may decide what a later kernel does. So the launch that writes them is run whole first."""
        for storage in map(storage_of, tensors):
            if run := self.unwritten.get(storage):
                self.unwritten = {key: other for key, other in self.unwritten.items() if other is not run}
                run()

    def _compile(self, kernel: JITFunction, *args: Any, **kwargs: Any) -> Assembly:
        compiled = compile_with_lines(self.chip.card, kernel, *args, **kwargs)
        if (shared := compiled.metadata.shared) > self.chip.card.shared_memory:
            raise OutOfResources(shared, self.chip.card.shared_memory, "shared memory")
        if compiled.hash not in _assemblies:
            _assemblies[compiled.hash] = read_assembly(compiled)
        return _assemblies[compiled.hash]

    def _sample(self, kernel: JITFunction, *args: Any, **kwargs: Any) -> Sample:
        try:
            return Sampler()(kernel, *args, **kwargs)
        except TooLong as error:
            file, number = error.args[0]
            raise Unpredictable(
                f"{Path(file).name}:{number}: this loop is too long to trace: it has no counter with a fixed step"
            ) from error
        except NotImplementedError as error:
            raise Unpredictable(f"{kernel.__name__} cannot be traced: {first_line(error)}") from error

    def _predict(self, traffic: LaunchTraffic, dependent: bool) -> PredictedLaunch:
        sample, assembly = traffic.sample, traffic.assembly
        work, lines = work_of(traffic, self.chip, dependent)
        found = LimitFinder(work, lines, traffic, self.chip).diagnosis()
        after_us = time_us(found.without, self.chip)
        if found.limit == LAUNCHES:
            after_us = time_us(work, self.chip) - launch_us(work)
        site = found.stream.site if found.stream else None
        return PredictedLaunch(
            assembly.name,
            time_us(work, self.chip),
            found.limit,
            found.seen,
            found.remedy,
            after_us,
            dependent,
            line=f"{Path(found.line.file).name}:{found.line.number}" if found.line else None,
            source=linecache.getline(*found.line).strip() if found.line else None,
            grid=list(sample.grid),
            warps=assembly.warps,
            registers=assembly.registers,
            spilled_bytes=assembly.spilled_bytes,
            shared_bytes=assembly.shared_bytes,
            tensor_cores=work.tensor_flops > 0,
            picture=picture_of(site, sample.blocks[site], sample.arguments[site.tensor]) if site else [],
            work=work,
        )

    def _remember(self, traffic: LaunchTraffic, run: Callable[[], None]) -> None:
        """Note which tensors the launch wrote. The small ones are still in L2 when the next launch starts."""
        for name, nbytes in traffic.written.items():
            tensor = traffic.sample.arguments[name].tensor
            if nbytes > tensor.nbytes / 4:  # and not just one row of a cache
                self.cached[storage_of(tensor)] = tensor
            if not tensor.is_floating_point() and tensor.itemsize > 1:
                self.unwritten[storage_of(tensor)] = run
        while sum(tensor.nbytes for tensor in self.cached.values()) > USABLE * self.chip.l2_bytes:
            del self.cached[next(iter(self.cached))]

    def _run_whole(self, sample: Sample, kernel: JITFunction, *args: Any, **kwargs: Any) -> None:
        if (programs := math.prod(sample.grid)) <= MOST_PROGRAMS_TO_RUN:
            WholeRun()(kernel, *args, **kwargs)
            return
        self.doubts.append(
            f"The {programs:,} programs of {kernel.__name__} are too many to interpret, so its integer results "
            "were not computed. If a later kernel uses them as indices or lengths, that kernel's time is wrong."
        )

    def _try(self, launch: Callable[[], None]) -> float:
        """The predicted time of one of an autotuner's configs. The trial leaves no trace."""
        launches, cached, self.launches = self.launches, dict(self.cached), []
        try:
            launch()
            return sum(each.time_us for each in self.launches)
        finally:
            self.launches, self.cached = launches, cached

    def _note_pytorch(self, name: str, nbytes: float, flops: float, dtype: torch.dtype) -> None:
        chip = self.chip
        fp32_rate = 2e6 * chip.fp32_lanes * chip.card.processors * chip.megahertz
        moving_us = 1e6 * nbytes / chip.ceilings.bytes_per_s / PYTORCH_EFFICIENCY
        computing_us = (
            1e6 * flops / (fp32_rate if dtype.itemsize > 2 else chip.ceilings.flops_per_s) / PYTORCH_EFFICIENCY
        )
        time = PYTORCH_LAUNCH_US + soft_maximum([moving_us, computing_us], COSTS.sharpness_of_card)
        _, limit = max((PYTORCH_LAUNCH_US, LAUNCHES), (moving_us, BANDWIDTH), (computing_us, ARITHMETIC))
        seen = f"PyTorch's `{name}` launches a kernel of its own, which moves {size(nbytes)}."
        remedy = "Do this work inside one of your kernels."
        self.launches.append(PredictedLaunch(f"torch: {name}", time, limit, seen, remedy, computing_us))
