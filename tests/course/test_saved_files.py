"""A student's files as editors, browsers and interrupted commands leave them."""

import json
import shutil
from pathlib import Path

import pytest

from hw_course.check.course import EXAMPLES, course
from hw_course.grade.submissions import Submission
from hw_kernels.backends import open_backend
from hw_kernels.errors import UserError

GELU = (EXAMPLES / "gelu.py").read_text(encoding="utf-8").encode("ascii", "ignore").decode() + "# café\n"
ENCODINGS = ["cp1252", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_kernels").mkdir()
    return Path("my_kernels")


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", ["gelu.py", "helper.py"])
def test_a_file_that_python_cannot_decode_is_named(mine, name, encoding):
    (mine / "gelu.py").write_text("from helper import gelu\n")
    (mine / name).write_text(GELU, encoding=encoding)
    (mine / "another.py").write_text(GELU, encoding=encoding)
    with pytest.raises(UserError, match=f"^{name} has the wrong encoding.*as UTF-8"):
        open_backend("my_kernels").load("gelu")


@pytest.mark.parametrize("encoding", ["utf-8", *ENCODINGS])
def test_marking_reads_such_a_file_as_the_clean_one(mine, encoding):
    (mine / "gelu.py").write_bytes(GELU.encode(encoding))
    assert Submission("", mine).work(["gelu"]).files == {"gelu": GELU.encode()}


@pytest.mark.parametrize("has_templates", [False, True])
@pytest.mark.parametrize("name", ["MASKS.py", "masks.py.txt", "masks (1).py", "masks.PY", "masks.py.py", "masks"])
def test_work_under_another_name_is_pointed_out(hw, mine, name, has_templates):
    if has_templates:
        hw("init")
    shutil.copy(course()["masks"].answer, mine / name)
    advice = f"'{name}' is not read, because of its name. Rename it to masks.py."
    code, out, _ = hw("check", "masks")
    assert code == 2 and advice in out and "Next: rename" in out
    assert advice in json.loads(hw("check", "masks", "--json")[1])[0]["message"]


def test_a_plan_points_it_out_too(mine):
    shutil.copy(EXAMPLES / "layer_norm.py", mine / "LayerNorm.py")
    with pytest.raises(UserError, match=r"Rename it to layer_norm\.py"):
        open_backend("my_kernels")


def test_an_interrupted_init_leaves_no_half_exercise(hw, mine, monkeypatch):
    def interrupted(file, content):
        file.write_text("import")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", interrupted)
        assert hw("init")[0] == 130
    assert not list(mine.glob("*.py"))
    hw("init")
    assert {file.suffix for file in mine.iterdir()} == {".py"}


def test_init_fills_an_empty_exercise_again(hw, mine):
    (mine / "masks.py").touch()
    (mine / "gelu.py").write_text("# mine")
    assert "`hw init` fills it" in hw("check", "masks")[1]
    hw("init")
    assert "TODO" in (mine / "masks.py").read_text(encoding="utf-8") and (mine / "gelu.py").read_text() == "# mine"
