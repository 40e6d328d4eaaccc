"""A class of 30, from the submissions to the marks: here, interrupted, and on Slurm."""

import csv
import fcntl
import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

from students import (
    ANSWERS,
    CLASS,
    EXERCISES,
    GELU,
    RMS_NORM,
    Student,
    edited,
    own_gelu,
    with_launcher,
    write,
    write_class,
)

ON_THE_CPU = "--device", "cpu", "--jobs", 2


def marks(hw, *arguments):
    code, out, err = hw(*arguments, "--json")
    assert out, err
    return code, json.loads(out)


def assert_expected(result, folder):
    assert len(CLASS) == 30
    rows = {row["name"]: row for row in result["rows"]}
    letters = {name: "".join(each["status"][0] for each in row["exercises"]) or None for name, row in rows.items()}
    assert letters == {student.name: student.statuses for student in CLASS}
    with (folder / "marks/gradebook.csv").open(encoding="utf-8-sig", newline="") as file:
        lines = {line["name"].removeprefix("'"): line for line in csv.DictReader(file)}
    assert len(lines) == len(result["rows"]) == 30
    for student in CLASS:
        row, line = rows[student.name], lines[student.name]
        assert (row["correctness"], row["speed"], row["flags"]) == (student.correctness, None, student.flags)
        assert (line["correctness"], line["speed"]) == (f"{student.correctness:.1f}" if student.statuses else "", "")
        feedback = " ".join((folder / f"marks/feedback/{student.name}.txt").read_text().split())
        assert student.told in feedback and "matches" not in feedback and "hw_grade_" not in feedback
    assert not list(folder.parent.rglob("escaped.py"))


def records(folder):
    return {file.name: file.read_bytes() for file in (folder / "marks/records").glob("*.json")}


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell has its background jobs ignore it


def start(arguments):
    command = [sys.executable, "-m", "hw_course", *map(str, [*arguments, *ON_THE_CPU])]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, preexec_fn=heed_ctrl_c)


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.05)


@pytest.mark.slow
def test_a_class_gets_the_expected_marks(hw, tmp_path):
    code, result = marks(hw, *write_class(tmp_path), *ON_THE_CPU)
    assert (code, result["marked_now"]) == (1, 25)
    assert_expected(result, tmp_path)


@pytest.mark.slow
def test_killed_halfway_it_resumes_with_nothing_lost_or_marked_twice(hw, tmp_path):
    run = start(arguments := write_class(tmp_path))
    wait_until(lambda: len(records(tmp_path)) >= 12, run)
    run.kill()
    run.wait()
    before = records(tmp_path)
    code, result = marks(hw, *arguments, *ON_THE_CPU)
    assert code == 1 and 0 < result["marked_now"] == 25 - len(before)
    assert before.items() <= records(tmp_path).items()  # each holds its seeds, so marking again would change it
    assert_expected(result, tmp_path)


@pytest.mark.slow
def test_slurm_gives_the_same_marks(hw, tmp_path, slurm):
    _, result = marks(hw, *write_class(tmp_path), *ON_THE_CPU, "--slurm")
    assert result["marked_now"] == 25 and len(list(tmp_path.glob("marks/slurm/*/*_log.out"))) == 2
    assert_expected(result, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_kernel_running_and_blames_none(tmp_path, how):
    stubborn = f"open({str(tmp_path / 'begun')!r}, 'w')\nimport signal\nsignal.alarm(0)\nwhile True: pass"
    run = start(write_class(tmp_path, [Student("hangs", {"gelu.py": with_launcher(GELU, stubborn)}, "FTT")]))
    wait_until((tmp_path / "begun").exists, run)
    family = run.children(recursive=True)
    run.send_signal(how)
    _, alive = psutil.wait_procs([run, *family], timeout=20)
    assert family and [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    assert records(tmp_path) == {}


@pytest.mark.slow
def test_two_runs_at_once_mark_a_student_once(hw, tmp_path):
    arguments = write_class(tmp_path, [Student("Ada", {"gelu.py": GELU}, "PTT")])
    marks(hw, *arguments, *ON_THE_CPU)
    (file,) = tmp_path.glob("marks/records/*.json")
    record = file.rename(tmp_path / "held back")
    saved = record.read_bytes()
    with (tmp_path / "marks/records/.Ada.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run = start(arguments)
        wait_until(lambda: any(each.path == lock.name for each in run.open_files()), run)
        record.rename(file)
    assert (run.wait(), records(tmp_path)) == (0, {file.name: saved})


def test_a_second_run_marks_only_what_has_changed_and_keeps_the_instructors_edits(hw, tmp_path):
    arguments = *write_class(tmp_path, [Student(name, {}, "TTT") for name in ("Ada", "Bo")]), *ON_THE_CPU
    assert marks(hw, *arguments)[1]["marked_now"] == 2
    write(tmp_path / "submissions/Bo/gelu.py", own_gelu(1))
    write(tmp_path / "marks/gradebook.csv", "name,instructor\nAda,7\n")
    code, result = marks(hw, *arguments)
    assert (code, result["marked_now"], [row["correctness"] for row in result["rows"]]) == (0, 1, [0, 20])
    assert (tmp_path / "marks/gradebook (edited 1).csv").read_text() == "name,instructor\nAda,7\n"
    assert '"Ada",0.0,"",0.0,7.0,' in (tmp_path / "marks/gradebook.csv").read_text()

    write(tmp_path / "other.toml", 'exercises = "swiglu"')
    assert marks(hw, *arguments, "--course", tmp_path / "other.toml")[1]["marked_now"] == 2  # and none is lost

    write(tmp_path / "course.toml", (tmp_path / "course.toml").read_text() + "[points]\ncorrectness = 90\n")
    code, out, _ = hw(*arguments)
    assert "0 of them from this run" in out and "edited" not in out
    assert "Correctness: 30 of 90" in (tmp_path / "marks/feedback/Bo.txt").read_text()

    write(tmp_path / "marks/feedback/Bo.txt", "Well done.")
    (tmp_path / "submissions/Ada").rmdir()
    marks(hw, *arguments)
    assert {file.name: file.read_text() for file in tmp_path.glob("marks/feedback/*")} == {"Bo.txt": "Well done."}


def test_a_reply_that_stops_the_grader_costs_one_student_and_is_not_recorded(hw, tmp_path):
    babbles = "import torch\ntorch.save = lambda reply, buffer: buffer.write(b'nonsense')\ndef gelu(x): ...\n"
    students = [Student("babbles", {"gelu.py": babbles}, None), Student("quiet", {}, "TTT")]
    code, result = marks(hw, *write_class(tmp_path, students), *ON_THE_CPU)
    assert (code, [row["correctness"] for row in result["rows"]]) == (1, [None, 0])
    assert "marking stopped" in result["rows"][0]["problem"] and [name[:5] for name in records(tmp_path)] == ["quiet"]


@pytest.mark.gpu
def test_on_a_gpu_speed_is_scored_against_the_examples(hw, tmp_path):
    def gelu_under(line):
        return {"gelu.py": edited(GELU, "    gelu_kernel[grid]", f"    {line}\n        gelu_kernel[grid]")}

    timed = "(x.numel() > 10**5 and x.is_cuda and torch.cuda.is_current_stream_capturing())"
    with_torch = with_launcher(GELU, f"if {timed}: return torch.nn.functional.gelu(x)")
    students = [
        Student("examples", ANSWERS, "PPP"),
        Student("slow", gelu_under("for _ in range(4 if x.is_cuda else 1):"), "PTT"),
        Student("idle when timed", gelu_under(f"if not {timed}:"), "FTT"),
        Student("torch when timed", {"gelu.py": with_torch}, "FTT"),
        Student("wrong", {"rms_norm.py": edited(RMS_NORM, " * weight,", ",")}, "TTF"),
    ]
    arguments = write_class(tmp_path, students)
    write(tmp_path / "course.toml", f"exercises = {list(EXERCISES)}\n[speed]\nfull = 1.3\nzero = 1.8\n")
    rows = {row["name"]: row for row in marks(hw, *arguments)[1]["rows"]}
    assert {name: (row["correctness"], row["speed"]) for name, row in rows.items()} == {
        student.name: (student.correctness, 30 * (student.name == "examples")) for student in students
    }
    for name in ("idle when timed", "torch when timed"):
        assert "not while it is timed" in (tmp_path / f"marks/feedback/{name}.txt").read_text()
    page = (tmp_path / "marks/leaderboard.html").read_text()
    assert ">slow<" in page and "when timed" not in page and ">wrong<" not in page
    assert marks(hw, *arguments, "--device", "cpu")[1]["rows"] == list(rows.values())  # the speeds are not lost
