"""What the checker says about where a kernel is wrong: the line, the pattern, and Triton's errors in plain words."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch

from hw_course.cases import TABLE
from hw_course.cases.judge import reference_outputs
from hw_course.check.course import course
from hw_course.check.errors import KNOWN
from hw_course.check.exercise import SHARED_ADVICE
from hw_course.check.run import check, with_line
from hw_course.check.settings import Settings
from hw_course.search.edits import RULES, SLIPS
from submissions import edited

BY_BLOCK = {"tl.sum(x * x) / width": "tl.sum(x * x) / BLOCK"}
NO_SMALL_FIX = {"tl.erf(x * 0.7071067811865476)": "tl.sin(x * 0.3) * tl.cos(x + 0.1)"}


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_kernels").mkdir()

    def save(op, edits):
        (file := Path("my_kernels", f"{op}.py")).write_text(edited(op, edits), encoding="utf-8")
        return file.resolve()

    return save


def verdict_on(file):
    (verdict,) = check([file.stem], str(file.parent), Settings("cpu", seed=1), search=False)
    return verdict


def line_of(file, words):
    return next(number for number, text in enumerate(file.read_text("utf-8").splitlines(), 1) if words in text)


@pytest.mark.parametrize(
    ("op", "edits", "words", "slip"),
    [
        ("add_bias", {"(m[:, None] < M) &": "(m[:, None] < M) |"}, "< M) |", "joins two conditions"),
        ("embedding", {"vector * scale": "vector"}, "tl.store", "leaves out a part of the formula"),
        ("row_sum", {"    tl.store(out_ptr + row,": "    tl.store(out_ptr,"}, "tl.store", "leaves a term out"),
        ("mlp", {"linear_swiglu(normed,": "linear_swiglu(x,"}, "hidden =", "uses the wrong variable"),
        ("rms_norm", BY_BLOCK | {"row * row_stride": "row * width"}, "row * width", "divides by the size"),
        (
            "linear",
            {"    acc *= scale\n": "", "    if bias_ptr is": "    acc *= scale\n    if bias_ptr is"},
            "acc *= scale",
            "is in the wrong place",
        ),
    ],
    ids=["an operator", "an unread argument", "a missing term", "a layer", "two slips", "a moved statement"],
)
def test_the_search_finds_the_line(save, op, edits, words, slip):
    file = save(op, edits)
    before, verdict = file.read_bytes(), with_line(verdict_on(file), seconds=120)  # however busy the machine is
    assert (verdict.status, verdict.line) == ("FAIL", line_of(file, words))
    assert slip in verdict.message and file.read_bytes() == before


def test_only_the_last_hint_shows_the_edit_and_a_course_can_turn_it_off(hw, save):
    file = save("rms_norm", BY_BLOCK)
    code, out, _ = hw("check", "rms_norm", "--json", "--device", "cpu")
    (verdict,) = json.loads(out)
    assert (code, verdict["line"], verdict["mistake"]) == (1, line_of(file, "/ BLOCK"), "divided by BLOCK")
    assert "/ width" not in out

    hints = hw("check", "rms_norm", "--hint", "--device", "cpu")[1]
    assert hints.endswith("+     mean_square = tl.sum(x * x) / width\n")
    Path("course.toml").write_text("show_edits = false")
    assert hints.startswith(fewer := hw("check", "rms_norm", "--hint")[1]) and "mean_square" not in fewer


@pytest.mark.slow
def test_fail_comes_first_and_ctrl_c_ends_the_search_cleanly(save):
    save("gelu", NO_SMALL_FIX)
    command = [sys.executable, "-m", "hw_course", "check", "gelu", "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as hw:
        assert next(hw.stdout).startswith("FAIL")
        next(line for line in hw.stdout if "Looking for the wrong line" in line)
        while len(children := psutil.Process(hw.pid).children(recursive=True)) < 4:  # two helpers, and two workers
            assert hw.poll() is None
        hw.send_signal(signal.SIGINT)
        rest = hw.stdout.read()
        assert hw.wait() == 1 and "no small edit" in rest and "Next: fix" in rest and "Traceback" not in rest
    assert all(each.status() == "zombie" for each in psutil.wait_procs(children, timeout=10)[1])


def test_a_save_ends_the_search(save):
    verdict, looks = verdict_on(file := save("gelu", NO_SMALL_FIX)), []
    verdict = with_line(verdict, lambda: looks.append(file.write_text("")), seconds=120)
    assert (verdict.status, verdict.line, len(looks)) == ("FAIL", None, 1)


@pytest.mark.parametrize(
    ("op", "edits", "sentence"),
    [
        ("attention", {"q_ptr += sequence * q_strides[0] + ": "q_ptr += "}, "Only batch 1 is wrong."),
        ("attention", {"range(0, end, BLOCK_N)": "range(0, BLOCK_N, BLOCK_N)"}, "more than one tile of keys"),
        ("add_bias", {"bias_ptr + n,": "bias_ptr + n % BLOCK_N,"}, "Everything after the first tile of N is wrong."),
        ("swiglu_backward", {"(s + gate * s * (1 - s))": "s"}, "Only indices 0 to 15 along the axis [2 × width] are"),
        ("saxpy", {"a * x + y, mask": "2 * (a * x + y), mask"}, "Every wrong value is 2 times the right value."),
        ("normalize_weights", {"weight / denominator": "weight"}, "elements of `weights` are wrong"),
        ("swiglu", {'triton.cdiv(width, meta["BLOCK"])': 'width // meta["BLOCK"]'}, "`hw explain swiglu`"),
        ("moe", {"moe_expand(normed,": "moe_expand(x,"}, "wrong input is `moe_expand`: check its `x`."),
    ],
)
def test_the_pattern_is_described_in_the_ops_own_names(save, op, edits, sentence):
    assert sentence in verdict_on(save(op, edits)).message


def test_every_output_of_an_exercise_has_its_own_name_and_named_axes():
    for op in TABLE.keys() & course().keys():
        entry = TABLE[op]
        outputs = reference_outputs(entry, entry.arguments(entry.cases[0], torch.float32, torch.device("cpu")))
        described = dict(entry.output(index, x.ndim) for index, x in enumerate(outputs))
        assert [len(set(axes)) for axes in described.values()] == [x.ndim for x in outputs], op


@pytest.mark.parametrize(
    ("op", "edits", "mistake", "is_its_line"),
    [
        ("rms_norm", {"row * row_stride": "row * row_stride / 1"}, "float as an index", False),
        ("gelu", {"tl.erf(x": "math.erf(x", "import triton\n": "import math, triton\n"}, "Python's math", True),
        ("softmax", {"tl.max(x)": "max(x)"}, "Python's math", True),
        ("add_bias", {"(m[:, None] < M) & (n[None, :] < N)": "m < M & n < N"}, "mask without brackets", True),
        ("add_bias", {"(m[:, None] < M)": "(0 <= m[:, None] < M)"}, "chained comparison", True),
        ("add_bias", {"out_ptr + m[:, None]": "out_ptr + m"}, "shapes do not fit", False),
        ("softmax", {"tl.arange(0, BLOCK)": "tl.arange(0, width)"}, "size not a constant", False),
        ("softmax", {"tl.max(x)": "tl.max(y)"}, None, True),
        ("softmax", {"out_ptr + row * width": "out_ptr + row * row_stride"}, "stride of another tensor", False),
    ],
)
def test_an_error_is_named_by_its_cause(save, op, edits, mistake, is_its_line):
    verdict = verdict_on(file := save(op, edits))
    line = line_of(file, next(iter(edits.values())))
    assert (verdict.mistake, verdict.line) == (mistake, line if is_its_line else None)
    assert "Impl" not in verdict.message


def test_a_name_from_symptoms_alone_is_withdrawn_if_the_fix_is_of_another_kind(save):
    verdict = verdict_on(save("swiglu", {"tl.program_id(1) * BLOCK": "tl.program_id(1) * 64"}))
    assert verdict.mistake == "row wider than BLOCK" and verdict.awaits_name
    verdict = with_line(verdict, seconds=120)
    assert verdict.mistake is None and verdict.finding.endswith("uses the wrong block size.")


def test_the_tables_use_only_known_mistakes_and_kinds():
    named = [each.mistake for each in KNOWN] + [each.get("mistake") for each in SLIPS.values()]
    named += [name for each in SLIPS.values() for name in each.get("clues", ())]
    assert {name.format(access="load") for name in named if name} <= SHARED_ADVICE["kernels"].keys()
    fillers = {"block", "position", "size", "index", "value", "mask", "pointer", "strides", "tensor", "part"}
    assert {hole.strip("_").lower() for rule in RULES for hole in rule.holes} <= fillers
    assert {kind for rule in RULES for kind in rule.kinds} <= fillers | {"number", "unknown", "other", "statement"}
