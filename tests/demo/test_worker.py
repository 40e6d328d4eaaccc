"""The worker outlives whatever a kernel does, and whatever becomes of the tab that asked."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from hw_course.check.course import EXAMPLES
from hw_course.demo.speech import transcribe
from hw_course.demo.worker import Worker
from hw_course.harness import child
from hw_course.harness.in_child import stage, tick
from hw_kernels.errors import UserError, warn, warnings_to

pytestmark = pytest.mark.slow

GELU = (EXAMPLES / "gelu.py").read_text()


class TabClosed(BaseException):
    pass


def whereabouts(workshop):
    """The process, and the address of every weight."""
    return os.getpid(), [tensor.data_ptr() for each in workshop.loaded.values() for tensor in each.made.values()]


def dawdle(workshop, seconds, stoppable=True):
    stage("Dawdling")
    began = time.time()
    while time.time() < began + seconds:
        time.sleep(0.01)
        if stoppable:
            tick()
    return began, time.time()


def grumble(workshop):
    warn("a problem")


def close_the_tab(status):
    if status.stage == "Dawdling":
        raise TabClosed


@pytest.fixture(scope="module")
def worker():
    worker = Worker("cpu")
    yield worker
    worker.close()


@pytest.fixture
def listen(worker, small, tmp_path):
    """Saves a gelu.py, and transcribes with it."""

    def run(source, device_worker=worker):
        (tmp_path / "gelu.py").write_text(source)
        audio = 0.2 * torch.randn(8000, generator=torch.Generator().manual_seed(0))
        return device_worker.run(transcribe, str(small("whisper")[1]), f"encoder.stem:gelu={tmp_path}", audio)

    return run


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("def gelu(x):\n    print('noise')\n    return 1 / 0", "gelu.py:3: ZeroDivisionError"),
        ("def gelu(x):\n    raise NotImplementedError('TODO')", "still has a TODO"),
        ("def gelu(x:", "gelu.py:1: SyntaxError"),
        ("import sys\ndef gelu(x):\n    sys.exit(0)", "gelu.py:3: a kernel must not exit"),
        ("def gelu(x):\n    input()", "gelu.py:2: EOFError"),
        ("def gelu(x):\n    return None", "gelu.py: gelu returns nothing"),
        (GELU.replace("x_ptr + offsets", "x_ptr + offsets + 1"), "reads out of bounds"),
    ],
    ids=["raises", "todo", "syntax", "exits", "asks", "returns nothing", "out of bounds"],
)
def test_a_broken_kernel_is_a_message_and_its_fix_shows_on_the_same_weights(worker, listen, source, complaint):
    text = listen(GELU).text
    before = worker.run(whereabouts)
    with pytest.raises(UserError, match=complaint):
        listen(source)
    assert listen(GELU).text == text
    assert worker.run(whereabouts) == before and before[1]


def test_a_crash_costs_only_the_process(listen):
    with pytest.raises(UserError, match=r"crashed Python \(Segmentation fault"):
        listen("import ctypes\ndef gelu(x):\n    ctypes.string_at(0)")
    assert listen(GELU).tokens > 0


def test_a_kernel_that_never_ends_is_stopped_at_its_line(worker, listen, monkeypatch):
    listen(GELU)
    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"no progress for 2 s, at gelu\.py:2"):
        patch.setattr(worker, "timeout", 2)
        listen("def gelu(x):\n    while True: pass")
    assert listen(GELU).tokens > 0


def test_a_launcher_that_never_ends_is_stopped(listen, monkeypatch):
    monkeypatch.setattr(child, "CANCEL_SECONDS", 0.2)
    monkeypatch.setattr("hw_course.demo.worker.LONGEST_CALL_SECONDS", 0.5)
    with pytest.raises(UserError, match=r"gelu in encoder\.stem took over 0\.5 s.*loop that never ends"):
        listen(f"{GELU}\nonce = gelu\ndef gelu(x):\n    while True: once(x)")


def test_a_wrong_result_is_traced_to_its_file(listen):
    with pytest.raises(UserError, match=r"gelu\.py fails `hw check gelu.*NaN"):
        listen("def gelu(x):\n    return x * float('nan')")


def test_a_warning_in_the_child_reaches_the_page(worker):
    warnings = []
    with warnings_to(warnings.append):
        worker.run(grumble)
    assert warnings == ["a problem"]


def test_runs_take_turns(worker):
    stages = set()
    with ThreadPoolExecutor(2) as tabs:
        runs = [tabs.submit(worker.run, dawdle, 0.5, show=lambda status: stages.add(status.stage)) for _ in range(2)]
    (_, first_ended), (second_began, _) = sorted(run.result() for run in runs)
    assert first_ended <= second_began
    assert "Waiting for another run to finish" in stages


def test_a_closed_tab_stops_its_job_and_spares_the_weights(worker):
    before = worker.run(whereabouts)
    with pytest.raises(TabClosed):
        worker.run(dawdle, 600, show=close_the_tab)
    assert worker.run(whereabouts) == before


def test_a_job_that_will_not_stop_is_killed(worker, monkeypatch):
    monkeypatch.setattr(child, "CANCEL_SECONDS", 0.2)
    process, _ = worker.run(whereabouts)
    with pytest.raises(TabClosed):
        worker.run(dawdle, 600, False, show=close_the_tab)
    assert worker.run(whereabouts)[0] != process


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (GELU.replace("out_ptr + offsets", "out_ptr + offsets + 2**40"), "made the GPU fault"),
        (
            GELU.replace(
                "# END SOLUTION", "while tl.load(x_ptr, volatile=True) < 1e30:\n        tl.store(out_ptr, 0.0)"
            ),
            "no progress for 20 s",
        ),
    ],
    ids=["a stray write", "an endless kernel"],
)
def test_the_gpu_works_again_after_a_broken_kernel(listen, monkeypatch, source, complaint):
    worker = Worker("cuda")
    try:
        text = listen(GELU, worker).text
        with monkeypatch.context() as patch, pytest.raises(UserError, match=complaint):
            patch.setattr(worker, "timeout", 20)
            listen(source, worker)
        assert listen(GELU, worker).text == text
    finally:
        worker.close()
