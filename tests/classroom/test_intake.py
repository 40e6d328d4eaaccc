"""The course file, and submissions as they arrive."""

import os
import re
import zipfile
from importlib import invalidate_caches
from pathlib import Path

import pytest

from hw_course.grade.listing import Refused
from hw_course.grade.submissions import Submission, find_submissions
from hw_course.grade.syllabus import Points, read_syllabus
from hw_kernels.errors import UserError
from hw_kernels.files import LoadError, run_file
from students import ANSWERS, EXERCISES, GELU, TEMPLATES, inside, write, zipped

ONE = {"gelu.py": GELU}


def syllabus(tmp_path, content):
    write(tmp_path / "course.toml", content)
    return read_syllabus(tmp_path / "course.toml")


def test_the_manuals_course_file_is_the_default(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/class.md").read_text()
    shown = syllabus(tmp_path, re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    assert shown == read_syllabus(None) and shown.points == Points(60, 30, 10)


def test_a_course_file_from_notepad_names_exercises_and_assignments(tmp_path):
    read = syllabus(tmp_path, '\ufefftitle = "Café"\r\nexercises = ["mlp", "first-kernels", "softmax"]\r\n')
    assert (read.title, read.exercises[:4]) == ("Café", ("mlp", "vector_add", "row_sum", "softmax"))
    assert read.exercises.count("softmax") == 1 and read.timed == list(read.exercises[1:])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('exercises = ["sofmax"]', "exercises: there is no exercise or assignment 'sofmax'; did you mean 'softmax'"),
        ("exercises = []", "exercises: it must be a list of names"),
        ("exercises = [1]", "exercises: it must be a list of names"),
        ("correctness = 70", r"correctness: there is no such key; put it under \[points\]"),
        ("title = 3", "title: it must be text"),
        ("points = 100", "points: it must be a table"),
        ("[points]\nsped = 3", "points.sped: there is no such key; did you mean 'speed'"),
        ('[points]\nexercises = ["asr"]', "points.exercises: there is no such key; put it above the first"),
        *(
            (f"[points]\nspeed = {value}", "points.speed: it must be a number")
            for value in ("-1", "true", '"3"', "nan")
        ),
        ("[speed]\nfull = 4", "speed.zero: .* above speed.full, 4"),
        ("[speed]\nfull = 0", "speed.full: it must be above 0"),
        ("[limits]\nseconds = 0", "limits.seconds: it must be at least 1"),
        ('exercises = ["first-steps"]', "points.speed: none of these"),
        ("schema = 2", "schema: this version reads 1"),
        ("[speed]\nfull = 1,5", "line 2"),
        ('title = "Café"'.encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_mistake_in_it_gets_the_key_and_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=f"course.toml: .*{message}"):
        syllabus(tmp_path, content)


def files(tmp_path, content):
    write(path := tmp_path / ("Ada" if isinstance(content, dict) else "Ada.ZIP"), content)
    return Submission("Ada", path).work(EXERCISES).files


@pytest.mark.parametrize("pack", [dict, zipped])
@pytest.mark.parametrize(
    "layout",
    [
        ONE | {"notes.py": "1 / 0", "conftest.py": "1 / 0", "softmax.py": ""},
        {"gelu (1).py": GELU},
        {"Gelu.py.txt": GELU},
        ONE | {"gelu (2).py": GELU},
        inside("a b/é/my_kernels", ONE) | inside("a b/backup", ANSWERS),
        inside("my_kernels", TEMPLATES) | inside("work", ONE),
        inside("hw_llm_decode/my_kernels", ONE),
        ONE | inside("venv/lib/site-packages/torch", ANSWERS) | inside(".ipynb_checkpoints", ANSWERS),
        ONE | inside("kernels/hw_kernels/example", ANSWERS) | {"data.zip": b"not one"},
        {"inner.zip": zipped(ONE, "top/"), "report.zip": zipped({"report.pdf": ""})},
        inside("my_kernels", TEMPLATES) | {"final.zip": zipped(ONE)},
        {"gelu-1.py": GELU},
        {"gelu.py": TEMPLATES["gelu.py"], "gelu 2.py": GELU},
        inside("my_kernels", ONE) | inside("submission/my_kernels", ONE),
    ],
)
def test_only_the_kernel_files_are_taken(tmp_path, pack, layout):
    assert files(tmp_path, pack(layout)) == {"gelu": GELU.encode()}


def test_what_a_kernel_imports_comes_with_it(tmp_path):
    layout = {"gelu.py": "from Tools import a", "Tools.py": "import more, gelu, torch", "more.py": "", "other.py": ""}
    assert files(tmp_path, layout).keys() == {"gelu", "Tools", "more"}


def test_a_helper_may_be_named_by_its_folder_or_lie_in_another(tmp_path):
    imports = "from my_kernels.a import f\nfrom my_kernels import b\nimport lib.c\nimport hw_course.patch"
    helpers = dict.fromkeys(["a.py", "b.py", "lib/c.py", "lib/__init__.py", "unused/d.py", "hw_course/patch.py"], "")
    assert files(tmp_path, {"gelu.py": imports} | helpers).keys() == {"gelu", "a", "b", "lib/c", "lib/__init__"}


def test_my_kernels_means_the_folder_being_run_and_no_other(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write(tmp_path / "my_kernels/helper.py", "def gelu(): return 'the instructor'")
    for name in ("Ada", "Bo"):
        write(tmp_path / name, {"gelu.py": "from my_kernels.helper import gelu"})
        with pytest.raises(LoadError, match="No module named"):
            run_file(tmp_path / name / "gelu.py")
        write(tmp_path / name / "helper.py", f"def gelu(): return '{name}'")
        invalidate_caches()
        assert run_file(tmp_path / name / "gelu.py")() == name


def test_a_todo_that_is_commented_out_is_done(tmp_path):
    done = f'{GELU}# raise NotImplementedError("TODO")\n'
    write(tmp_path, {"my_kernels/gelu.py": done, "draft/gelu.py": "pass"} | inside("backup", TEMPLATES))
    work = Submission("Ada", tmp_path).work(EXERCISES)
    assert (work.files, str(work.folder), [*map(str, work.others)]) == (
        {"gelu": done.encode()},
        "my_kernels",
        ["draft"],
    )


def test_links_and_pipes_are_not_followed(tmp_path):
    write(tmp_path, {"Ada": {}, "Bo": ANSWERS})
    (tmp_path / "Ada/gelu.py").symlink_to(tmp_path / "Bo/gelu.py")
    (tmp_path / "Ada/my_kernels").symlink_to(tmp_path / "Bo")
    os.mkfifo(tmp_path / "Ada/swiglu.py")
    assert files(tmp_path, {}) == {}


def understating_its_size():
    packed = bytearray(zipped({"gelu.py": bytes(2 * 10**6)}))
    entry = packed.index(zipfile.stringCentralDir)
    packed[entry + 24 : entry + 28] = (10).to_bytes(4, "little")
    return bytes(packed)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        *((zipped(ONE | {name: ""}), "outside its folder") for name in ("../x", "a/../../x", "/x", "..\\x", "C:\\x")),
        ({"a.zip": zipped({"../x": ""})}, "outside its folder"),
        (zipped({"gelu.py": bytes(10**6 + 1)}), "gelu.py is larger than 1 MB"),
        (understating_its_size(), "damaged"),
        (b"", "damaged"),
        (ONE | {"gelu (1).py": "# newer"}, "'gelu (1).py' and 'gelu.py' differ"),
        ({"first.zip": zipped(ONE), "second.zip": zipped(ANSWERS)}, "'first.zip' and 'second.zip'"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_is_unsafe_or_ambiguous_is_refused(tmp_path, content, reason):
    with pytest.raises(Refused, match=re.escape(reason)):
        files(tmp_path, content)


def test_no_student_is_lost_to_a_name(tmp_path):
    folders = ["Ada", "Zoe\u0308", "Zoë", "St. John", "line\nbreak", os.fsdecode(b"\xe9ric"), "marks", "__MACOSX"]
    write(tmp_path, {name: {} for name in folders} | dict.fromkeys(["Ada.zip", "Bo.tar.xz", "Cy.pdf"], b""))
    found, (note,) = find_submissions(tmp_path, but=tmp_path / "marks")
    names = [each.name for each in found]
    assert note == "These files were skipped, because they are neither folders nor zips: Cy.pdf."
    assert names == ["Ada", "Ada.zip", "Bo", "line break", "St. John", "Zoë", "Zoë (again)", "�ric"]


@pytest.mark.parametrize("name", ["absent", "empty", "class.zip"])
def test_what_is_no_folder_of_submissions_gets_one_line(hw, tmp_path, name):
    write(tmp_path, {"empty": ONE, "class.zip": zipped(ONE)})
    code, out, err = hw("grade", tmp_path / name, "--out", tmp_path / "marks")
    assert (code, out, (tmp_path / "marks").exists()) == (1, "", False)
    assert "a folder or a zip for each student" in err.splitlines()[-1]
