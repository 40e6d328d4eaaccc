"""The child process and the timer, which every command shares."""

import ctypes
import os
import random
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest
import torch

from hw_course.harness import in_child
from hw_course.harness.child import Child, Progress, Stopped
from hw_course.harness.timing import Timing, time_in_turn
from hw_kernels import pulse
from hw_kernels.errors import KernelError, UnavailableError, UsageError
from students import GLUTTON


def throw(error):
    raise error


def count(seen):
    seen.append(os.getpid())
    return len(seen)


def work_slowly(seconds, report):
    for _ in range(int(seconds / 0.1)):
        time.sleep(0.1)
        report()
    return "done"


def start_a_sleeper():
    return subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (ctypes.string_at, 0, r"crashed Python \(Segmentation fault"),
        (os._exit, 7, r"crashed Python \(exit code 7"),
        (time.sleep, 600, "still running after 1 s"),
    ],
)
def test_a_crash_or_a_hang_costs_one_call(function, argument, message):
    with Child() as child:
        with pytest.raises(Stopped, match=message):
            child.call(function, argument, seconds=1)
        assert child.call(pow, 2, 10) == 1024


def test_a_child_that_takes_too_much_memory_is_stopped():
    with Child(memory_gb=1) as child, pytest.raises(Stopped, match="more than 1 GB"):
        child.call(exec, GLUTTON, {})


@pytest.mark.parametrize(
    ("raised", "kind", "message"),
    [
        (UsageError("no such op"), UsageError, "no such op"),
        (ValueError("first\nsecond"), KernelError, "ValueError: first"),
        (RuntimeError("CUDA out of memory. Tried"), UnavailableError, "out of memory: try"),
    ],
)
def test_an_error_comes_back_as_one_line_with_its_exit_code(raised, kind, message):
    with Child() as child, pytest.raises(kind) as caught:
        child.call(throw, raised)
    assert str(caught.value).startswith(message) and "\n" not in str(caught.value)


def test_the_setup_runs_once_in_each_process():
    with Child(list) as child:
        assert [child.call(count), child.call(count)] == [1, 2]
        child.close()
        assert child.call(count) == 1


@pytest.mark.parametrize("report", [pulse.beat, in_child.tick, partial(in_child.stage, "working")])
def test_slow_work_that_makes_progress_is_not_stopped(report):
    with Child(progress=Progress()) as child:
        assert child.call(work_slowly, 3, report, seconds=2) == "done"


def test_closing_a_child_also_ends_the_processes_that_it_started():
    with Child() as child:
        sleeper = psutil.Process(child.call(start_a_sleeper))
    _, alive = psutil.wait_procs([sleeper], timeout=2)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can stop such a loop from outside")
def test_a_killed_parent_leaves_no_looping_child():
    """This loop is inside a C function, so no other thread of the child can run."""
    loop = "import itertools, os; print(os.getpid(), flush=True); sum(itertools.repeat(0))"
    script = "from hw_course.harness.child import Child, Progress; Child(None, Progress(), needs_torch=False)"
    command = [sys.executable, "-c", f"{script}.call(exec, {loop!r}, {{}})"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stderr.readline()))
        parent.kill()
        try:
            parent.communicate(timeout=30)  # the child holds this pipe open for as long as it lives
        except subprocess.TimeoutExpired:
            child.kill()
            raise


def test_an_error_that_leaves_the_gpu_unusable_ends_the_process(monkeypatch):
    error = RuntimeError("CUDA error: an illegal memory access was encountered")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "synchronize", partial(throw, error))
    ending, (_, message, _) = in_child.report_of(error)
    monkeypatch.undo()
    assert ending == "fatal" and "illegal memory access" in message


@pytest.mark.parametrize("runs", [2, 5, 15])
def test_the_spread_is_numpys_interquartile_range(runs):
    times = np.random.default_rng(runs).uniform(1, 2, runs).tolist()
    low, median, high = np.percentile(times, [25, 50, 75])
    assert (Timing(times).ms, Timing(times).spread) == pytest.approx((median, (high - low) / median))


def test_a_drift_that_both_runs_share_does_not_hide_a_difference_or_make_one():
    draw = random.Random(0)
    drift = [10 + round / 3 for round in range(15)]
    baseline, same, slower = (Timing([ms + extra + draw.gauss(0, 0.1) for ms in drift]) for extra in (0, 0, 0.5))
    assert same.minus(baseline).verdict == "within noise"
    assert (slower.minus(baseline).verdict, baseline.minus(slower).verdict) == ("slower", "faster")


def test_runs_take_turns_at_going_first():
    order = []
    time_in_turn({name: partial(order.append, name) for name in "abc"}, torch.device("cpu"), 3)
    assert "".join(order) == "abcbcacab"
