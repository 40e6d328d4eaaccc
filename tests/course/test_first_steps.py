"""The first steps: their verdicts, their traces, and a machine that has only typer and rich."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement

from hw_course.check.course import course
from hw_course.check.run import waiting
from hw_course.check.verdict import PASS, TODO, Verdict
from hw_course.teach.cases import STEPS
from hw_course.teach.device import bf16
from hw_course.teach.result import StepResult
from hw_course.teach.traces import TRACES
from hw_kernels.backends import open_backend
from scratch_reference import OPS

ROOT = Path(__file__).parents[2]
DIFFERENCE = "out[program_id] = x[program_id + 1] - x[program_id]"
ONE_LOOP = "lambda _, *rest: [kernel(i, *rest) for i in range(len(out))]"
SQUARES = "sum(value * value for value in h)"
BF16_SQUARES = "__import__('functools').reduce(lambda total, value: bf16(total + value * value), h, 0)"

# The step, the mistake that must be named, and the edit to the worked answer that makes it.
WRONG = [
    ("programs", "race", DIFFERENCE, "for i in range(len(out)): out[i] = x[i + 1] - x[i]"),
    ("programs", "no launch", "launch(kernel, len(out), x, out)", "for i in range(len(out)): kernel(i, x, out)"),
    ("programs", "one program too many", "kernel, len(out)", "kernel, len(x)"),
    ("programs", "one program too many", "kernel, len(out)", "lambda i, *rest: i and kernel(i - 1, *rest), len(x)"),
    ("programs", "work not shared out", "kernel, len(out)", f"{ONE_LOOP}, 1"),
    ("programs", "stores nothing", "out[program_id] =", "return"),
    ("programs", "too few programs", "kernel, len(out)", "kernel, len(out) - 1"),
    ("programs", "subtracted backwards", "x[program_id + 1] - x[program_id]", "x[program_id] - x[program_id + 1]"),
    ("masks", "blocks overlap", "program_id * block", "program_id"),
    ("masks", "grid rounded down", "(len(x) + block - 1)", "len(x)"),
    ("masks", "grid too large", "(len(x) + block - 1) // block", "len(x) // block + 1"),
    ("masks", "grid too large", "(len(x) + block - 1) // block", "len(x)"),
    ("masks", "work not shared out", "kernel, grid", f"{ONE_LOOP}, 1"),
    ("masks", "grid not whole", "// block", "/ block"),
    ("masks", "no load mask", "load(x, offsets, mask)", "load(x, offsets)"),
    ("masks", "no load mask", "offset < len(x)", "offset <= len(x)"),
    ("masks", "no store mask", "values], mask)", "values])"),
    ("strides", "contiguity assumed", "row * row_stride + column * column_stride", "row * columns + column"),
    ("strides", "strides swapped", "row_stride, column_stride =", "column_stride, row_stride ="),
    ("strides", "start ignored", "[start + ", "["),
    ("strides", "stored at the view's offsets", "store(out, targets", "store(out, sources"),
    ("reductions", "no load mask", ", [offset < len(x) for offset in offsets]", ""),
    ("reductions", "always adds", "combine(left, right)", "left + right"),
    ("reductions", "padded with 0", ", other=identity", ""),
    ("reductions", "pairs overlap", "2 * program_id", "program_id"),
    ("stable_softmax", "no max subtracted", "score - top", "score"),
    ("stable_softmax", "no max subtracted", "max(scores)", "max(x)"),
    ("stable_softmax", "padding counted", ", other=-inf", ""),
    ("stable_softmax", "no store mask", "powers], mask)", "powers])"),
    ("residual_norm", "divided by the block", "/ width", "/ len(h)"),
    ("residual_norm", "residual ignored", "a + b for", "a for"),
    ("residual_norm", "gain ignored", "root * g)", "root)"),
    ("residual_norm", "no mean taken", " / width", ""),
    ("residual_norm", "eps misplaced", " + eps)", ")"),
    ("residual_norm", "eps misplaced", " + eps)", ") + eps"),
    ("residual_norm", "not rounded", "bf16(value", "(value"),
    ("residual_norm", "16-bit accumulator", SQUARES, BF16_SQUARES),
    ("residual_norm", "rounded too early", "value / root", "value / bf16(root)"),
    ("residual_norm", "gain read by row", "gain, columns", "gain, offsets"),
    ("tiled_matmul", "nothing accumulated", "total = add", "add"),
    ("tiled_matmul", "= for +=", "add(total, dot(a_tile, b_tile))", "dot(a_tile, b_tile)"),
    ("tiled_matmul", "last step dropped", "range(0, k, size)", "range(0, k // size * size, size)"),
    ("tiled_matmul", "first tile only", "range(0, k, size)", "[0]"),
    ("tiled_matmul", "too many steps", "range(0, k, size)", "range(0, k + size, size)"),
    ("tiled_matmul", "tiles swapped", "dot(a_tile, b_tile)", "dot(b_tile, a_tile)"),
    ("measuring", "no wait", "        gpu.wait()\n", ""),
    ("measuring", "no warm-up", "    gpu.launch()\n    gpu.wait()\n", ""),
    ("measuring", "warm-up still running", "    gpu.wait()\n    times = ", "    times = "),
    ("measuring", "wrong units", "seconds * 1e3", "seconds"),
    ("measuring", "wrong units", "1e9", "2**30"),
    ("measuring", "mean for median", "median(times)", "sum(times) / repeats"),
]


def answer(folder, name, old="", new=""):
    source = course()[name].answer.read_text(encoding="utf-8")
    assert old in source
    (folder / f"{name}.py").write_text(source.replace(old, new), encoding="utf-8")


def verdict_on(hw, folder, name, *options):
    code, out, _ = hw("check", name, "--kernels", folder, "--json", *options)
    return code, json.loads(out)[0]


def test_each_step_has_cases_and_a_trace_and_is_no_op():
    steps = [name for name, each in course().items() if each.is_step]
    assert steps == list(course())[:8] == list(STEPS) == list(TRACES)
    assert not set(steps) & set(OPS)


def test_every_likely_mistake_has_advice_and_a_wrong_answer():
    named = set()
    for name, step in STEPS.items():
        result = StepResult(step, next(iter(step.cases.values())))
        own = {mistake.name for finder in step.mistakes for mistake in finder(result)}
        assert course()[name].advice.keys() <= own <= course()[name].all_advice.keys()
        named |= own
    assert named == {row[1] for row in WRONG}


@pytest.mark.parametrize(("name", "mistake", "old", "new"), WRONG, ids=[f"{row[0]}: {row[1]}" for row in WRONG])
def test_a_wrong_answer_is_shown_and_named(hw, tmp_path, name, mistake, old, new):
    answer(tmp_path, name, old, new)
    code, verdict = verdict_on(hw, tmp_path, name)
    assert (code, verdict["status"], verdict["mistake"]) == (1, "FAIL", mistake), verdict
    assert [line.split()[0] for line in verdict["details"]] == ["given", "wanted", "got"]


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("masks", "(len(x) + block - 1) // block", "(len(x) + 3) // 4", "Nothing was written"),
        ("masks", "(len(x) + block - 1) // block", "len(x)", "the grid is 4, not 1"),
        ("programs", "out[program_id] = x[program_id + 1] - x[program_id]", "out.append(1)", "cannot grow"),
    ],
)
def test_a_beginners_slip_is_told_what_happened(hw, tmp_path, name, old, new, words):
    answer(tmp_path, name, old, new)
    assert words in verdict_on(hw, tmp_path, name)[1]["message"]


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("result", ["None", "[]", "['a', {1}, float('nan')]", "10**400", "[[1], [2]]"])
def test_any_result_at_all_gets_a_verdict(hw, tmp_path, name, result):
    launch = "from hw_course.teach.device import launch"
    (tmp_path / f"{name}.py").write_text(f"{launch}\ndef {name}(*_):\n    launch(print, 1)\n    return {result}\n")
    assert verdict_on(hw, tmp_path, name)[1]["status"] == "FAIL"


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("while True: pass", "FAIL", r"still running after 1 s, at programs.py:\d+, `while True: pass`"),
        ("sum(range(10**12))", "FAIL", "still running after 1 s"),  # this never lets the watchdog's thread run
        ("import os; os._exit(9)", "FAIL", r"crashed Python \(exit code 9\)"),
        ("raise SystemExit", "FAIL", r"programs.py:\d+: SystemExit"),
        ("kernel(program_id, x, out)", "FAIL", "RecursionError"),
        ("bytes(7 * 2**30)", "FAIL", "MemoryError"),
        ("input()", "FAIL", "EOFError"),
        ("x[program_id] = 0", "FAIL", "changed its input `x`"),
        ("out[", "LOAD ERROR", r"programs.py:\d+: SyntaxError"),
        (f"print('Σ'); breakpoint(); {DIFFERENCE}", "PASS", "3 cases"),
    ],
)
def test_the_checker_outlives_the_students_code(hw, tmp_path, line, status, words):
    answer(tmp_path, "programs", DIFFERENCE, line)
    verdict = verdict_on(hw, tmp_path, "programs", "--timeout", 10)[1]
    assert verdict["status"] == status and re.search(words, verdict["message"]), verdict


def test_debug_runs_the_failing_case_here(hw, tmp_path):
    answer(tmp_path, "masks", "values = load(x, offsets, mask)", "print(mask); values = load(x, offsets)")
    code, out, _ = hw("check", "masks", "--kernels", tmp_path, "--debug")
    assert code == 1 and "'a block and a bit' here" in out and "[True, True, False, False]" in out


def test_a_plan_ignores_the_steps(tmp_path):
    answer(tmp_path, "masks")
    answer(tmp_path, "gelu")
    assert open_backend(str(tmp_path)).provided == {"gelu"}


@pytest.mark.parametrize(
    ("passed", "following"),
    [
        ([], "programs"),
        (["masks"], "programs"),
        (list(STEPS), "vector_add"),
        (["gelu"], "softmax"),
        (["programs", "gelu"], "softmax"),
        (["gelu", "softmax"], "layer_norm"),
        (["vector_add", "row_sum"], "softmax"),
        (["vector_add", "row_sum", "softmax"], "add_bias"),
        ([name for name in course() if name != "masks"], "masks"),
    ],
)
def test_what_comes_next(passed, following):
    standing = [Verdict(name, PASS if name in passed else TODO, "") for name in course()]
    assert waiting(standing)[0].name == following


def test_bf16_rounds_as_pytorch_does():
    values = torch.cat([torch.arange(250.0, 270.0), torch.randn(1000) * 100])
    assert [bf16(value) for value in values.tolist()] == values.bfloat16().tolist()


def test_on_a_terminal_the_answer_waits_for_enter(hw, monkeypatch):
    question, *lines = TRACES["masks"]()
    assert hw("explain", "masks")[1] == "\n".join([question, "", *lines, ""])
    monkeypatch.setattr("builtins.input", lambda prompt: print("ENTER"))
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    before, _, after = hw("explain", "masks")[1].partition("ENTER")
    assert (before.strip(), after.strip().splitlines()) == (question, lines)


def test_explain_lists_its_topics_and_suggests_one(hw):
    assert [line.split()[2] for line in hw("explain")[1].splitlines()] == [*STEPS, "NAME"]
    code, _, complaint = hw("explain", "mask")
    assert code == 2 and "did you mean 'masks'" in complaint


def with_requirements(*names):
    for name in names:
        yield (found := distribution(name))
        needs = [Requirement(line) for line in found.requires or ()]
        yield from with_requirements(*(need.name for need in needs if not need.marker or need.marker.evaluate()))


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """An interpreter that has typer, rich and what they need, and nothing else."""
    home = tmp_path_factory.mktemp("bare")
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    for each in with_requirements("typer", "rich"):
        for top in {file.parts[0] for file in each.files}:
            if not (packages / top).exists():
                (packages / top).symlink_to(each.locate_file(top))
    return home / "bin" / "python"


@pytest.fixture
def bare(bare_python, tmp_path):
    """Runs that interpreter in a fresh clone, on a console like Windows'."""
    for folder in ("hw_course", "hw_asr", "hw_llm_decode", "kernels", "scratch_reference", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"PYTHONIOENCODING": "cp1252"}

    def python(*arguments):
        done = subprocess.run([bare_python, *arguments], cwd=tmp_path, env=env, capture_output=True, encoding="cp1252")
        return done.returncode, done.stdout + done.stderr

    assert [python("-c", f"import {name}")[0] for name in ("torch", "triton", "numpy", "typer")] == [1, 1, 1, 0]
    return python


def test_without_torch_the_lessons_run(bare):
    pages = sorted(page.relative_to(ROOT) for page in ROOT.glob("hw_course/lessons/first-steps/*.md"))
    assert len(pages) == len(STEPS)
    assert bare("scripts/lessons.py", "--check", *pages) == (0, "")


def test_without_torch_the_steps_can_all_be_done(bare, tmp_path):
    def hw(*arguments):
        return bare("-m", "hw_course", *arguments)

    assert "hw check programs" in hw("init")[1]
    assert hw("check", "first-steps")[0] == 2
    for name in STEPS:
        answer(tmp_path / "my_kernels", name)
    code, out = hw("check", "first-steps")
    assert (code, out.count("PASS")) == (0, 8) and "Next: vector_add needs PyTorch and Triton" in out
    assert f"8 of {len(course())} passed" in hw("check", "--list")[1]
    assert hw("check", "softmax", "--hint")[0] == hw("check", "masks", "--solution")[0] == 0

    code, out = hw("check", "gelu")
    assert code == 3 and out.startswith("UNAVAILABLE") and "docs/setup.md" in out
    for command in (["explain", "gelu"], ["bench"], ["generate", "Hello"], ["demo"], ["sweep", "gelu"]):
        code, out = hw(*command)
        assert code == 3 and re.fullmatch("error: this needs .*\n", out), (command, out)


def test_with_torch_installed_a_step_still_does_not_import_it(tmp_path):
    answer(tmp_path, "masks")
    script = "import sys; from hw_course.cli import run; sys.exit(run(sys.argv[1:]) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, "check", "masks", "--kernels", tmp_path]).returncode == 0
