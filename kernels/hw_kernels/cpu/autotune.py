"""`@triton.autotune` on CPU tensors.

The interpreter's times say nothing about a config, so the first config wins. A GPU may choose any config, so the
checker uses `choosing` to make each one win in turn, and the profiler lets the best predicted time win.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

from triton import Config
from triton.runtime.autotuner import Autotuner

from hw_kernels.cpu.dispatch import on_cpu

_stock_run, _stock_bench = Autotuner.run, Autotuner._bench


@dataclass
class Choice:
    """Which config wins. On a GPU, the first call also runs the kernel to time it, and `trial_run` imitates that."""

    number: int = 0  # counted among the configs that differ in more than warps and stages
    trial_run: bool = False
    timer: Callable[[Callable[[], None]], float] | None = None  # if given, it times each config's launch instead
    # The fields below record what the autotuners did.
    most_configs: int = 0
    winners: list[str] = field(default_factory=list)  # each as "BLOCK=64, SPLITS=2"


_choice: ContextVar[Choice | None] = ContextVar("autotune choice", default=None)


def install() -> None:
    Autotuner.run, Autotuner._bench = _run, _bench


@contextmanager
def choosing(choice: Choice) -> Iterator[None]:
    """Make every autotuned launch tune again, as if it were the first launch, and select this choice."""
    token = _choice.set(choice)
    try:
        yield
    finally:
        _choice.reset(token)


def _run(tuner: Autotuner, *args: Any, **kwargs: Any) -> Any:
    if not on_cpu(*args, *kwargs.values()):
        return _stock_run(tuner, *args, **kwargs)
    # Made-up times must not reach Triton's cache on disk, where a GPU would find them.
    with patch.multiple(tuner, cache_results=False, cache={} if _choice.get() else tuner.cache):
        return _stock_run(tuner, *args, **kwargs)


def _bench(tuner: Autotuner, *args: Any, config: Config, **kwargs: Any) -> list[float]:
    """A made-up time for a config. The autotuner keeps the first config that has the lowest time."""
    if not on_cpu(*args, *kwargs.values()):
        return _stock_bench(tuner, *args, config=config, **kwargs)
    if (choice := _choice.get()) is None:
        return [0.0]
    if timer := choice.timer:
        with patch.dict(vars(tuner), do_bench=lambda launch, quantiles: [timer(launch)]):
            return _stock_bench(tuner, *args, config=config, **kwargs)
    configs = _distinct(tuner.prune_configs(kwargs))
    choice.most_configs = max(choice.most_configs, len(configs))
    if config != configs[choice.number % len(configs)]:
        return [1.0]
    choice.winners.append(", ".join(f"{name}={value}" for name, value in config.kwargs.items()))
    if choice.trial_run:
        with patch.dict(vars(tuner), do_bench=_run_once):
            _stock_bench(tuner, *args, config=config, **kwargs)
    return [0.0]


def _distinct(configs: list[Config]) -> list[Config]:
    """The interpreter has no warps or stages, so it treats configs that differ only in those settings as equal."""
    settings = [(config.kwargs, config.pre_hook) for config in configs]
    return [config for number, config in enumerate(configs) if settings[number] not in settings[:number]]


def _run_once(launch: Callable[[], None], quantiles: Any) -> None:
    launch()
