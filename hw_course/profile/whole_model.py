"""Predict a whole model's time under a plan, op by op and layer by layer. No weights are read."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from hw_course.bench.request import Request, new_workload, task_of
from hw_course.harness.in_child import tick
from hw_course.profile.profiler import Profiler
from hw_course.profile.pytorch import stand_in
from hw_kernels.plan import Plan, Slot
from hw_llm_decode.checkpoint import RandomCheckpoint
from hw_llm_decode.loading import dtype_name
from hw_llm_decode.quantize import Pieces
from hw_llm_decode.weights import Weights
from scratch_reference import Op, all_parts

Times = dict[tuple[str, str], float]  # in milliseconds, by scope and op. A fusion's time includes its parts.


@dataclass(frozen=True)
class BlankWeights(Weights):
    """Large tensors are never filled, and tensors of one shape are one tensor. So any model fits in a laptop."""

    blanks: dict[Hashable, Tensor] = field(default_factory=dict)

    def _read(self, shape: tuple[int, ...], pieces: Pieces, dtype: torch.dtype | None = None) -> Tensor:
        if (key := (tuple(shape), dtype or self.dtype)) not in self.blanks:
            self.blanks[key] = stand_in(torch.empty(shape, dtype=key[1]))
        return self.blanks[key]

    def _read_rounded(self, shape: tuple[int, ...], pieces: Pieces) -> tuple[Tensor, Tensor]:
        values, scales = self.sketch()._read_rounded(shape, pieces)
        return self._read(values.shape, pieces, values.dtype), self._read(scales.shape, pieces, scales.dtype)


@dataclass(frozen=True)
class Forecast:
    """The predicted time of the GPU's work. Python's time is not in it, as in a CUDA graph."""

    work: str  # what the model was given, in words
    first_token_ms: float
    step_ms: float
    total_ms: float
    tokens_per_s: float  # while decoding
    times: Times  # over the whole run


class Forecaster:
    """Calls that have the same code and the same shapes are predicted only once, whatever their layer or plan."""

    def __init__(self, request: Request, card: str = "h100", fp8: bool = False, int4: bool = False) -> None:
        """`request` names the model. Its sizes that are None are the benchmark's sizes on a GPU."""
        self.profiler = Profiler(card)
        checkpoint = RandomCheckpoint(str(request.model))
        weights = BlankWeights(checkpoint, torch.device("cpu"), self.profiler.chip.card.half, fp8, int4=int4)
        context = checkpoint.config.get("max_position_embeddings") or checkpoint.config.get(
            "max_target_positions", 2**20
        )
        new_tokens = request.new_tokens or min(64, context // 2)
        prompt_tokens = request.prompt_tokens or min(512, context - new_tokens)
        request = replace(request, data=None, prompt_tokens=prompt_tokens, new_tokens=new_tokens)
        self.workload = new_workload(request, task_of(weights), weights, interpreted=False)
        self.workload.prepare()
        given = "30 s of audio" if self.workload.task == "asr" else f"a prompt of {prompt_tokens} tokens"
        self.work = f"{given} and {new_tokens} new tokens, in {dtype_name(weights.dtype)}"
        self.known: dict[Hashable, tuple[Any, list[Any], list[tuple[str, float]]]] = {}
        self.calls: list[tuple[str, str, float]] = []  # scope, op and microseconds

    def forecast(self, plan: str) -> Forecast:
        self.plan = Plan(plan, self._watcher)
        model, steps = self.workload.build(self.workload.weights, self.plan), self.workload.new_tokens - 1
        times: Times = defaultdict(float)
        with self.profiler.watching():
            session, first_token_ms = self._phase(lambda: self.workload.begin(model), times, repeats=1)
            with session:
                _, step_ms = self._phase(session.step, times, repeats=steps)
        rate = 1e3 * self.workload.batch / step_ms
        return Forecast(self.work, first_token_ms, step_ms, first_token_ms + steps * step_ms, rate, dict(times))

    def _phase(self, work: Callable[[], Any], times: Times, repeats: int) -> tuple[Any, float]:
        self.calls, self.profiler.launches = [], []
        result = work()
        for scope, op, us in self.calls:
            times[scope, op] += repeats * us / 1e3
        return result, sum(launch.time_us for launch in self.profiler.launches) / 1e3

    def _watcher(self, slot: Slot, op: Op) -> Op:
        slots = self.plan.slots(slot.scope, {slot.op, *all_parts(slot.op)})
        code = slot.op, frozenset((each.op, each.backend) for each in slots.values())

        def predicted(*args: Any, **kwargs: Any) -> Any:
            key = code, *map(signature, tree_leaves((args, kwargs)))
            launches, calls = self.profiler.launches, self.calls
            if key not in self.known:
                first_launch, first_call = len(launches), len(calls)
                result = op(*args, **kwargs)
                own = slot.op, sum(launch.time_us for launch in launches[first_launch:])
                self.known[key] = result, launches[first_launch:], [*(call[1:] for call in calls[first_call:]), own]
                del launches[first_launch:], calls[first_call:]
                tick()
            result, its_launches, its_calls = self.known[key]
            launches += its_launches
            calls += [(slot.scope, *call) for call in its_calls]
            return result

        return predicted


def signature(argument: Any) -> Hashable:
    return (argument.shape, argument.stride(), argument.dtype) if isinstance(argument, Tensor) else repr(argument)
