"""The autograder's zip, unpacked and run as Gradescope does it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from hw_course.check.course import course
from submissions import edited

EXERCISES = ["masks", "gelu", "mlp"]


@pytest.fixture(autouse=True)
def _beside_a_course_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("course.toml").write_text(f"exercises = {json.dumps(EXERCISES)}")


@pytest.fixture
def autograder(hw, tmp_path):
    """With the right answers handed in. This environment stands in for the one that setup.sh makes."""
    root = tmp_path / "auto grader"
    assert hw("handout", "--gradescope")[0] == 0
    shutil.unpack_archive("autograder.zip", root / "source")
    shutil.copy(root / "source/run_autograder", root)
    (root / "run_autograder").chmod(0o755)
    (root / "submission").mkdir()
    for name in EXERCISES:
        shutil.copy(course()[name].answer, root / "submission")
    return root


def results_of(root):
    subprocess.run([root / "run_autograder"], env=os.environ | {"PYTHON": sys.executable}, check=True)
    return json.loads((root / "results/results.json").read_text())


def test_the_scripts_are_executable_and_at_the_root(hw):
    assert hw("handout", "--gradescope")[0] == 0
    with ZipFile("autograder.zip") as archive:
        assert archive.read("kit/course.toml") == Path("course.toml").read_bytes()
        for name in ("setup.sh", "run_autograder"):
            assert archive.getinfo(name).external_attr >> 16 & 0o111
            subprocess.run(["bash", "-n"], input=archive.read(name), check=True)


def test_only_an_earlier_autograder_is_replaced(hw):
    assert [hw("handout", "--gradescope")[0] for _ in range(2)] == [0, 0]
    Path("autograder.zip").write_text("mine")
    code, _, error = hw("handout", "homework", "--gradescope")
    assert code == 1 and "did not make it" in error
    assert Path("autograder.zip").read_text() == "mine" and not Path("homework").exists()


def test_it_is_never_written_inside_the_handout(hw):
    Path("course.toml").unlink()
    assert hw("handout", ".", "--gradescope")[0] == 2 and not list(Path().iterdir())


@pytest.mark.slow
def test_right_work_gets_all_the_points_for_correctness(autograder):
    results = results_of(autograder)
    assert results["score"] == 60 and {test["status"] for test in results["tests"]} == {"passed"}


@pytest.mark.slow
def test_a_wrong_kernel_costs_only_its_own_points(autograder):
    (autograder / "submission/gelu.py").write_text(edited("gelu", {"x * 0.5": "x * 0.6"}))
    results = results_of(autograder)
    failed = [test for test in results["tests"] if test["status"] == "failed"]
    assert [test["name"] for test in failed] == ["gelu"] and failed[0]["output"]
    assert results["score"] == 40 == sum(test["score"] for test in results["tests"])


def test_a_crash_of_the_grader_still_leaves_results(autograder):
    (autograder / "source/kit/hw_course/grade/gradescope.py").write_text("import os\nos._exit(137)")
    results = results_of(autograder)
    assert results["score"] == 0 and "Tell your instructor" in results["output"]


def test_a_run_that_its_alarm_ends_keeps_the_points_so_far(autograder):
    one_mark_and_the_alarm = """import signal
from hw_course.grade.records import Mark
def mark_files(*arguments):
    yield Mark("masks", "PASS", "")
    assert 0 < signal.alarm(0) <= 540
    signal.raise_signal(signal.SIGALRM)
"""
    (autograder / "source/kit/hw_course/grade/marking.py").write_text(one_mark_and_the_alarm)
    results = results_of(autograder)
    assert (results["score"], [test["score"] for test in results["tests"]]) == (20, [20, 0, 0])
    assert "before it had marked 'gelu' and 'mlp'" in results["output"]
    assert "out of time or memory" in results["tests"][1]["output"]
