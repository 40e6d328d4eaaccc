"""An instructor's own exercise, made by following docs/class.md."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from test_gradescope import results_of
from test_handout import files_in, inside, its_hw, json_of

from hw_course.cases import TABLE
from hw_course.handout.kit import ROOT
from scratch_reference import OPS
from students import GELU, edited, write

PAGE = (ROOT / "docs/class.md").read_text(encoding="utf-8").partition("## An exercise of your own")[2].split("\n## ")[0]
FILES = dict(re.findall(r"(?s)```(?:toml|python)\n# (\S+)\n(.*?)```", PAGE))
RECORD, DEFINITION, ANSWER, COURSE = FILES
RIGHT = FILES[ANSWER]
WRONG = edited(RIGHT, "x > 0", "x < 0")
SECRET = b"tl.where(x > 0"


@pytest.fixture(autouse=True)
def _in_the_instructors_folder(tmp_path, monkeypatch):
    write(tmp_path / "course", FILES)
    monkeypatch.chdir(tmp_path / "course")
    packaged = set(OPS)
    yield
    for op in OPS.keys() - packaged:
        del OPS[op], TABLE[op]


def checked(hw, source):
    write(Path("my_kernels/leaky_relu.py"), source)
    (verdict,) = json.loads(hw("check", "leaky_relu", "--json")[1])
    return verdict


def test_the_commands_of_the_walk_through_work_and_leak_no_answer(hw):
    commands = [shlex.split(line, comments=True) for line in re.findall(r"(?m)^hw (.*)", PAGE)]
    assert [hw(*command)[0] for command in commands] == [0, 0, 0]
    assert "TODO: one program owns BLOCK" in Path("my_kernels/leaky_relu.py").read_text()
    assert "lane (marks: 2) |" in Path("homework/README.md").read_text()
    assert SECRET in RIGHT.encode()
    assert not any(SECRET in file.read_bytes() for file in files_in(Path("homework")).values())
    with ZipFile("autograder.zip") as archive:
        assert not any(SECRET in archive.read(name) for name in archive.namelist())


def test_it_is_listed_last_with_its_hints(hw):
    assert json.loads(hw("check", "--list", "--json")[1])[-1]["name"] == "leaky_relu"
    assert "This course's own exercises" in hw("check", "--list")[1]
    assert "can." in hw("check", "ours", "--hint")[1]


@pytest.mark.parametrize(
    ("source", "mistake", "advice"),
    [
        (WRONG, "slope on the wrong side", "Only the negative ones should be."),
        (edited(RIGHT, "slope * x), mask", "0.0), mask"), "argument ignored", "(`slope`). Your output equals"),
        (edited(RIGHT, ", mask=offsets < count, other=0.0", ""), "no load mask", "Give the load a mask"),
    ],
    ids=["its own", "with shared advice", "general"],
)
def test_a_mistake_is_named(hw, source, mistake, advice):
    verdict = checked(hw, source)
    assert (verdict["status"], verdict["mistake"]) == ("FAIL", mistake) and advice in verdict["message"]


def test_it_can_be_drawn_and_debugged(hw):
    write(Path("my_kernels/leaky_relu.py"), RIGHT)
    assert "leaky_relu, on the case 'ragged'" in hw("explain", "leaky_relu")[1]
    assert "Running the case 'tiny'" in hw("check", "leaky_relu", "--debug")[1]


def test_the_handout_checks_it_from_any_directory(hw, tmp_path):
    handout = tmp_path / "homework"
    assert hw("handout", handout)[0] == 0
    assert [each["status"] for each in json_of(its_hw(handout, "check", "--json"), 2)] == ["TODO", "TODO"]
    write(handout / "my_kernels/leaky_relu.py", WRONG)
    elsewhere = f"import os; os.chdir({str(tmp_path)!r}); from hw_course.cli import main; main()"
    command = [sys.executable, "-P", "-c", elsewhere, "check", "ours", "--kernels", handout / "my_kernels", "--json"]
    assert json_of(inside(handout, *command), 1)[0]["mistake"] == "slope on the wrong side"


def test_gradescope_gives_it_its_marks(hw, tmp_path):
    assert hw("handout", "--gradescope")[0] == 0
    shutil.unpack_archive("autograder.zip", tmp_path / "source")
    Path(shutil.copy(tmp_path / "source/run_autograder", tmp_path)).chmod(0o755)
    write(tmp_path / "submission/leaky_relu.py", RIGHT)
    results = results_of(tmp_path)
    assert [(each["name"], each["score"], each["max_score"]) for each in results["tests"]] == [
        ("gelu", 0, 20),
        ("leaky_relu", 40, 40),
    ]


def test_a_class_is_marked_from_another_directory_and_again_when_a_case_changes(hw, tmp_path, monkeypatch):
    whole_handout = {"my_kernels": {"leaky_relu.py": RIGHT}, DEFINITION: FILES[DEFINITION]}
    write(tmp_path / "class", {"Ada": whole_handout, "Bo": {"gelu.py": GELU, "leaky_relu.py": WRONG}})
    monkeypatch.chdir(tmp_path)

    def graded():
        return json.loads(hw("grade", "class", "--course", "course/course.toml", "--jobs", 1, "--json")[1])

    ada, bo = graded()["rows"]
    assert (ada["correctness"], ada["flags"]) == (40, ["leaky_relu matches the published answer"])
    assert (bo["correctness"], bo["exercises"][1]["mistake"]) == (20, "slope on the wrong side")
    assert "Only the negative ones" in Path("marks/feedback/Bo.txt").read_text()

    shutil.rmtree("class/Bo")
    assert graded()["marked_now"] == 0
    write(Path("course", DEFINITION), edited(FILES[DEFINITION], "N=64", "N=80"))
    assert graded()["marked_now"] == 1


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        (RECORD, "hints =", "hint =", "hint: there is no such key; did you mean 'hints'?"),
        (RECORD, "marks = 2", 'marks = "2"', "marks: it must be a number above 0"),
        (RECORD, "[advice]", "[advice", "(at line"),
        (RECORD, "wrong side", "other side", "no advice on the mistake 'slope on the wrong side'"),
        (DEFINITION, "import torch", "import torsh", "leaky_relu.py:1: ModuleNotFoundError"),
        (DEFINITION, "    reference=leaky_relu,\n", "", "`@cases` needs `reference=`"),
        (DEFINITION, "reference=leaky_relu", "reference=likely_mistakes", "`@cases(..., reference=leaky_relu)`"),
        (DEFINITION, "    model(N=2**20),\n", "", "have a `model(...)`"),
        (DEFINITION, "ragged(N=37)", "ragged(M=37)", "unexpected keyword argument 'M'"),
        (DEFINITION, "make.input(N), 0.25", "make.input(N)", "`inputs` must return a tuple"),
        (DEFINITION, "as_if(slope=0)", "as_if(slop=0)", "TypeError"),
        (DEFINITION, "N=64", "N=lambda: 64", "pickle"),
        (ANSWER, "return out", "return out)", "is not valid Python"),
        (ANSWER, "    # END SOLUTION\n", "", "between `# SOLUTION: a hint` and `# END SOLUTION`"),
        (ANSWER, "    return out", "    # Solution\n    return out", "between `# SOLUTION: a hint`"),
    ],
)
def test_a_mistake_in_the_folder_gets_one_line_and_nothing_is_written(hw, file, old, new, complaint):
    write(Path(file), edited(FILES[file], old, new))
    code, _, error = hw("handout", "homework")
    assert (code, error.count("\n")) == (1, 1) and complaint in error and "our_exercises/" in error
    assert not Path("homework").exists()


@pytest.mark.parametrize("file", [RECORD, DEFINITION, ANSWER])
def test_a_missing_file_is_named(hw, file):
    Path(file).unlink()
    code, _, error = hw("init")
    assert code == 1 and f"{file} is missing" in error


def test_an_answer_may_not_need_a_file_that_students_do_not_get(hw):
    write(Path(), {"our_exercises/example/helpers.py": "", ANSWER: RIGHT + "import helpers\n"})
    assert "students do not get helpers.py" in hw("handout", "homework")[2]


@pytest.mark.parametrize("name", ["gelu", "asr", "gelu_mlp"], ids=["an exercise", "an assignment", "an op"])
def test_a_name_that_is_taken_is_refused(hw, name):
    write(Path(), {file.replace("leaky_relu", name): text.replace("leaky_relu", name) for file, text in FILES.items()})
    write(Path(COURSE), 'exercises = ["ours"]')
    code, _, error = hw("handout", "homework")
    assert code == 1 and f"'{name}'; choose another name" in error
