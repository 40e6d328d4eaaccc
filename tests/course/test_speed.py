"""The speed track: its worked answers, its targets, and its verdicts."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from hw_course.cases import TABLE
from hw_course.cases.judge import bound
from hw_course.check.course import course, exercise
from hw_course.check.settings import Settings
from hw_course.check.speed import ExaminationOnAnH100, SpeedExamination, Standing
from hw_course.harness.op_workload import OpWorkload
from hw_kernels.backends import PACKAGE, op_files
from hw_kernels.cards import H100, assume
from hw_kernels.cpu.dispatch import launching_with
from hw_kernels.cpu.waits import WaitSanitizer
from hw_kernels.launch import small_tiles
from rungs import TRACK, write_rung
from students import edited

ANSWERS = op_files(PACKAGE / "track")
SETTINGS = Settings("cpu", seed=1)
TRANSPOSE, LINEAR = exercise("transpose").answer.read_text(), ANSWERS["linear"].read_text()
BY_ROWS = edited(TRANSPOSE, "BLOCK_M=(M, 64), BLOCK_N=(N, 64)", "BLOCK_M=(M, 2), BLOCK_N=(N, 1024)")


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(file, source):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(source, encoding="utf-8")
    return Path(file).resolve()


def verdict_of(hw, name, *options):
    code, out, _ = hw("check", *options, "--json", "--device", "cpu")
    return code, next(verdict for verdict in json.loads(out) if verdict["name"] == name)


def assert_right(op, case, dtype, device):
    workload = OpWorkload(op, case, dtype, device=device)
    arguments = workload.arguments()
    assert workload.is_right(bound(op, "track")(*arguments), arguments), case.name


def standings(targets, folder):
    examination = SpeedExamination(replace(TRACK[0], targets=targets), folder, Path(folder, "linear.py"), SETTINGS)
    replies = examination.predictions()
    assert [reply.fault or reply.violation for reply in replies.values()] == [None] * len(targets)
    return [Standing(target, **reply.evidence) for target, reply in replies.items()]


def test_every_answer_belongs_to_an_exercise_and_every_exercise_has_a_lesson():
    assert ANSWERS.keys() == {op for each in TRACK for op in each.ops} - {"transpose"}
    lessons = sorted((PACKAGE.parents[1] / "hw_course/lessons/speed").glob("[1-9]-*.md"))
    for each, lesson in zip(TRACK, lessons, strict=True):
        assert f"`hw check {each.name}`" in " ".join(lesson.read_text(encoding="utf-8").split())
        assert set(each.starts_from) <= course().keys()


@pytest.mark.parametrize("op", ANSWERS)
def test_an_answer_is_right_on_the_h100s_path(op):
    for case in TABLE[op].small_cases:
        with assume(H100), small_tiles(), launching_with(sanitizer := WaitSanitizer()):
            assert_right(op, case, torch.float32, "cpu")
        assert sanitizer.race is None


@pytest.mark.gpu
@pytest.mark.parametrize("op", ANSWERS)
def test_an_answer_is_right_on_the_gpu(op):
    for case in TABLE[op].cases:
        assert_right(op, case, torch.bfloat16, "cuda")


@pytest.mark.slow
def test_each_start_misses_its_targets_and_each_answer_meets_them(tmp_path):
    """The rung before the last has every other answer, and is the last exercise's start. So it is predicted once."""
    *earlier, last = TRACK
    rungs = [write_rung(tmp_path / str(count), TRACK[:count]) for count in range(len(TRACK) + 1)]
    starts = [found for each, rung in zip(earlier, rungs, strict=False) for found in standings(each.targets, rung)]
    answers = standings([target for each in earlier for target in each.targets], rungs[-2])
    by_case = {found.target[:2]: found for found in answers}
    starts += [replace(by_case[target[:2]], target=target) for target in last.targets]
    answers += standings(last.targets, rungs[-1])
    assert [str(found) for found in starts if not any(found.misses())] == []
    assert [str(found) for found in answers if any(found.misses())] == []


def test_an_exercise_waits_for_the_kernels_that_it_starts_from(hw):
    hw("init")
    write("my_kernels/matvec.py", "")  # a helper, which is not the exercise of that name
    code, out, _ = hw("check", "matvec")
    assert code == 2 and "linear.py is still a TODO" in out and "run `hw check linear`" in out
    assert verdict_of(hw, "matvec", "--list")[1]["status"] == "TODO"
    assert verdict_of(hw, "matvec", "matvec", "--hint")[1]["message"].splitlines() == exercise("matvec").hints
    assert hw("check", "matvec", "--debug")[0] == hw("explain", "matvec")[0] == 2


def test_a_slow_kernel_gets_its_time_its_target_and_its_limit(hw):
    file = write("my_kernels/transpose.py", BY_ROWS)
    code, verdict = verdict_of(hw, "coalescing", "coalescing")
    assert (code, verdict["status"]) == (2, "SLOW")
    told = ("predicted", f"target is {TRACK[0].targets[0].us} µs", "uncoalesced access", "`hw profile transpose")
    assert all(words in verdict["message"] for words in told), verdict["message"]
    assert [verdict_of(hw, name, "--list")[1]["status"] for name in ("transpose", "coalescing")] == ["PASS", "SLOW"]
    write(file, TRANSPOSE)
    assert verdict_of(hw, "coalescing", "--list")[1]["status"] == "UNCHECKED"


@pytest.mark.parametrize(
    ("old", "new", "seen"),
    [
        ("        gdc_wait()\n", "", "reads x_ptr before `gdc_wait()`"),
        ("    if OVERLAP:", "    tl.store(out_ptr + n, 0.0, mask=n < N)\n    if OVERLAP:", "writes out_ptr before"),
        ("        gdc_wait()\n", "        gdc_wait()\n        w = w * 2\n", "on the H100's code path"),
        ("(weight, 2),", "(weight[:, :8192], 2),", "one long row"),
    ],
)
def test_a_bug_that_only_an_h100_would_meet_is_found(old, new, seen):
    file = write("mine/linear.py", edited(LINEAR, old, new))
    verdict = ExaminationOnAnH100(exercise("linear"), "mine", file, SETTINGS).verdict()
    assert verdict.status == "FAIL" and seen in verdict.seen


@pytest.mark.slow
def test_a_course_can_set_and_mark_a_speed_exercise(hw):
    write("course.toml", 'exercises = ["coalescing"]\n[points]\nspeed = 0\n')
    assert hw("handout", "homework")[0] == 0
    assert Path("homework/my_kernels/transpose.py").exists()
    assert not Path("homework/kernels/hw_kernels/track").exists()

    shutil.copytree("homework/my_kernels", "submissions/idle")
    write("submissions/fast/transpose.py", TRANSPOSE)
    write("submissions/wrong/transpose.py", edited(TRANSPOSE, "tl.trans(tile)", "2 * tl.trans(tile)"))
    shirks = "\n    if M > 4096:\n        grid = (1, 1, 1)\n    block = tiles"
    write("submissions/shirks/transpose.py", edited(TRANSPOSE, "\n    block = tiles", shirks))
    rows = json.loads(hw("grade", "submissions", "--device", "cpu", "--json")[1])["rows"]
    marks = {row["name"]: (row["exercises"][0]["status"], row["correctness"]) for row in rows}
    assert marks == {"fast": ("PASS", 60), "idle": ("TODO", 0), "shirks": ("FAIL", 0), "wrong": ("FAIL", 0)}
    assert "predicted" not in Path("marks/feedback/wrong.txt").read_text(encoding="utf-8")
