"""The one reader of files: every key of every file, in turn, with many kinds of value."""

import json
import subprocess
import sys
from dataclasses import dataclass, field
from typing import Any

import pytest

from hw_course.check.own_folder import read_exercise
from hw_course.grade.records import Mark, Record, Records
from hw_course.grade.syllabus import read_syllabus
from hw_course.harness.files import read_file
from hw_kernels.errors import UserError
from students import write

NUMBERS = ["-1", "0", "0.5", "1", "1.0", "2", "4.5", "1000000", "1000001", "1" + "0" * 400, "nan", "inf", "-inf"]
TEXTS = ['""', '"60"', '"asr"']
LISTS = ["[]", '["asr"]', '["asr", 1]', "[1]", '[["asr"]]', "[2026-01-01]"]
TABLES = ["{}", '{a = "b"}', "{a = 1}", "{a = 2026-01-01}"]
VALUES = [*NUMBERS, *TEXTS, *LISTS, *TABLES, "true", "false", "2026-01-01", "12:00:00"]

# What the first release accepted. It refused every other value.
COURSE_FILE = {
    "schema": ["1", "1.0", "true"],
    "title": TEXTS,
    "exercises": ['"asr"', '["asr"]'],
    "points": ["{}"],
    "points.correctness": NUMBERS[1:8],
    "points.speed": NUMBERS[1:8],
    "points.instructor": NUMBERS[1:8],
    "speed": ["{}"],
    "speed.full": ["0.5", "1", "1.0", "2"],
    "speed.zero": ["2", "4.5", "1000000"],
    "limits": ["{}"],
    "limits.seconds": NUMBERS[3:8],
    "limits.memory_gb": NUMBERS[3:8],
    "limits.gradescope_minutes": NUMBERS[3:8],
    "own_folder": [],
}
EXERCISE_FILE = {
    "idea": TEXTS,
    "hints": ["[]", '["asr"]'],
    "marks": NUMBERS[2:8],
    "advice": ["{}", '{a = "b"}'],
    "schema": [],
    "assignment": [],
}


def accepted_values(file, key, read):
    accepted = []
    for value in VALUES:
        write(file, f"{key} = {value}")
        try:
            read()
            accepted.append(value)
        except UserError as error:
            assert str(error).startswith(f"{file}: {key.partition('.')[0]}") and "\n" not in str(error)
    return accepted


@pytest.mark.parametrize("key", COURSE_FILE)
def test_each_key_of_a_course_file(tmp_path, key):
    file = tmp_path / "course.txt"
    assert accepted_values(file, key, lambda: read_syllabus(file)) == COURSE_FILE[key]


@pytest.mark.parametrize("key", EXERCISE_FILE)
def test_each_key_of_an_instructors_exercise(tmp_path, key):
    write(tmp_path, {"relu.py": "", "example/relu.py": ""})
    accepted = accepted_values(tmp_path / "relu.toml", key, lambda: read_exercise(tmp_path, "relu", taken=()))
    assert accepted == EXERCISE_FILE[key]


def test_exercises_are_listed_without_pydantic(tmp_path):
    write(tmp_path / "our_exercises", {"relu.toml": "marks = 2", "relu.py": "", "template/relu.py": ""})
    code = "import sys; sys.modules['pydantic'] = None; from hw_course.check.course import course; course()['relu']"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_whatever_a_student_prints_leaves_the_record_readable(tmp_path):
    records = Records(tmp_path)
    records.save("Ada", "0", Record("H100", 1, [Mark("gelu", "FAIL", "李 \0 \udc80", time_us=float("inf"))]))
    assert records.current("Ada", "0").marks == [Mark("gelu", "FAIL", "李 \0 ?", time_us=float("inf"))]


@dataclass
class Row:
    name: str
    time_ms: float | None = None


@dataclass
class Report:
    machine: dict[str, Any]
    rows: list[Row] = field(default_factory=list)


REPORT = {"schema": 1, "machine": {"cores": [1, None]}, "rows": [{"name": "a", "time_ms": 2}]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_becomes_nested_dataclasses(tmp_path, encoding):
    write(file := tmp_path / "report", json.dumps(REPORT).encode(encoding))
    assert read_file(file, Report, "JSON", schema=1) == Report({"cores": [1, None]}, [Row("a", 2.0)])


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "it must hold keys and values, not [] (run it again)"),
        ({"machine": {}}, "schema: this key is missing (run it again)"),
        ({"schema": 2}, "schema: this version reads 1, not 2"),
        ({"schema": 1}, "machine: this key is missing (run it again)"),
        (REPORT | {"rows": None}, "rows: it must be a list (run it again)"),
        (REPORT | {"rows": [3]}, "rows.0: it must be a table, not 3 (run it again)"),
        (
            REPORT | {"rows": [{"name": "a", "time_ms": "2"}]},
            "rows.0.time_ms: it must be a number, not '2' (run it again)",
        ),
        (REPORT | {"rows": [{"name": "a", "time": 2}]}, "rows.0.time: there is no such key; did you mean 'time_ms'?"),
    ],
)
def test_wrong_json_gets_the_key_and_the_cause(tmp_path, document, message):
    write(file := tmp_path / "report.json", json.dumps(document))
    with pytest.raises(UserError) as caught:
        read_file(file, Report, "JSON", schema=1, if_invalid="run it again")
    assert str(caught.value).startswith(f"{file}: {message}")
