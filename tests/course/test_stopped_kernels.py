"""A kernel that crashes Python or never ends fails its own row, and the other rows are still measured."""

import json

import pytest

from hw_course.check.course import EXAMPLES

SMALL = "--model", "small-mla-moe", "--random-weights", "--device", "cpu", "--timeout", 3, "--json"
RIGHT = (EXAMPLES / "swiglu.py").read_text()
IN_A_MODEL = "x.shape[-1] == 320"  # the checker has no case of this width, so it passes such a kernel


def swiglu_that(statement):
    return f"{RIGHT}\n\nright = swiglu\n\n\ndef swiglu(x):\n    {statement}\n    return right(x)\n"


@pytest.fixture(
    params=[
        (swiglu_that("import ctypes; ctypes.string_at(0)"), "Segmentation fault"),
        (swiglu_that(f"if {IN_A_MODEL}: import os; os._exit(5)"), "exit code 5"),
        (swiglu_that(f"while {IN_A_MODEL}: pass"), "no progress for 3 s, at swiglu.py:"),
        ("import os\nos.abort()", "Aborted"),
        ("def swiglu(x:", "SyntaxError"),
    ],
    ids=["always crashes", "crashes in a model", "hangs in a model", "crashes when imported", "is not Python"],
)
def message(request, tmp_path, monkeypatch):
    """Writes mine/swiglu.py, and gives what its row must say."""
    source, message = request.param
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/swiglu.py").write_text(source)
    return message


def test_in_the_benchmark(hw, message):
    code, out, _ = hw("bench", "--kernels", "mine", "--kernels", "rope=example", *SMALL)
    mine, other = json.loads(out)["rows"]
    assert (code, mine["status"], other["status"]) == (1, "FAIL", "PASS")
    assert message in mine["failures"][0] and other["step_ms"] > 0


def test_in_a_comparison(hw, message):
    code, out, _ = hw("compare", "mine,rope=example", *SMALL, "--no-predict")
    rows = {row["name"]: row for row in json.loads(out)["rows"]}
    assert (code, [row["status"] for row in rows.values()]) == (1, ["PASS", "FAIL", "PASS", "FAIL"])
    assert message in rows["swiglu"]["failures"][0] and rows["rope"]["bytes_moved"] > 0


def test_in_a_drawing(hw, tmp_path):
    (tmp_path / "swiglu.py").write_text(swiglu_that("import ctypes; ctypes.string_at(0)"))
    code, _, error = hw("explain", "swiglu", "--kernels", tmp_path)
    assert code == 1 and "crashed Python (Segmentation fault)" in error
