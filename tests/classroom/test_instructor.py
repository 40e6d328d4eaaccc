"""An instructor's term: downloads from Canvas and Moodle, points typed into a spreadsheet, and marking again."""

import csv
import json
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hw_course.grade import marking
from hw_course.grade.gradebook import StudentRow, gradebook_csv
from hw_course.grade.instructor import place, read_lines
from hw_course.grade.leaderboard import leaderboard_html
from hw_course.grade.listing import readable
from hw_course.grade.records import Mark, Record, digest_of
from hw_course.grade.run import grade
from hw_course.grade.submissions import find_submissions
from hw_course.grade.syllabus import Syllabus
from students import write, zipped

SYLLABUS = Syllabus(title="Homework 1", exercises=("gelu", "swiglu"))
ONE = {"gelu.py": "right"}
GRADEBOOK = Path("marks/gradebook.csv")


@pytest.fixture(autouse=True)
def _without_running_kernels(tmp_path, monkeypatch):
    def mark_files(files, syllabus, device):
        return [Mark(name, "PASS" if files.get(name) == b"right" else "FAIL", "") for name in syllabus.exercises]

    monkeypatch.setattr(marking, "mark_files", mark_files)
    monkeypatch.chdir(tmp_path)


def run(folder, entries=None):
    write(Path(folder), entries or {})
    return grade(Path(folder), SYLLABUS, Path("marks"), "cpu")


def points():
    lines = csv.DictReader(GRADEBOOK.read_text("utf-8-sig").splitlines())
    return {line["name"]: line["instructor"] for line in lines if line["instructor"]}


@pytest.mark.parametrize(
    ("entries", "name"),
    [
        ({"doejane_12_900_hw.zip": zipped({"a.zip": zipped(ONE)})}, "doejane (Canvas 12)"),
        ({"doejane_LATE_12_900_gelu-1.py": "right", "doejane_LATE_12_901_a.pdf": ""}, "doejane (Canvas 12)"),
        ({"de_la_cruz_12_900_hw_1_2_final.zip": zipped(ONE)}, "de_la_cruz (Canvas 12)"),
        ({"李_12_900_hw.zip": zipped(ONE), "李_12_900_hw": ONE, "李_12_text.html": ""}, "李 (Canvas 12)"),
        ({"doe_12_99_gelu.py": "wrong", "roe_LATE_12_100_gelu-1.py": "right"}, "roe (Canvas 12)"),
        ({"doe_12_99_hw.zip": zipped({"gelu.py": ""}), "doe_12_100_hw-2.zip": zipped(ONE)}, "doe (Canvas 12)"),
        ({"LATE_anon_a1B2c_900_gelu.py": "right"}, "anon (anonymous a1B2c)"),
        ({"J Doe_77_assignsubmission_file": ONE, "J Doe_77_assignsubmission_onlinetext": {}}, "J Doe (Moodle 77)"),
        ({"J Doe_77_assignsubmission_file_": {"hw.zip": zipped(ONE)}}, "J Doe (Moodle 77)"),
        ({"J Doe_77_assignsubmission_file_gelu.py": "right"}, "J Doe (Moodle 77)"),
        ({"ada_2026_10_15.zip": zipped(ONE)}, "ada_2026_10_15"),
    ],
)
def test_all_the_uploads_of_one_id_are_one_student(entries, name):
    (row,) = run("class", entries).rows
    assert (row.name, row.correctness) == (name, 30)
    assert ("handed in late" in row.flags) == any("LATE" in entry for entry in entries)


@pytest.mark.parametrize("names", [["hw_1_2_ada", "hw_1_2_bo"], ["ada_1_2_hw", "bo_1_2_hw"], ["Ada (1)", "Bo (1)"]])
def test_names_that_only_look_like_canvass_are_not_merged(names):
    write(Path("class"), dict.fromkeys(names, ONE))
    assert [each.name for each in find_submissions(Path("class"), Path("marks"))[0]] == names
    assert place(read_lines(f"name,instructor\n{names[0]},7\n{names[1]},".encode()), names).given == {names[0]: 7}


def test_points_follow_the_id_into_the_files_that_canvas_and_moodle_import():
    run("first", {"doe_12_1_hw.zip": zipped(ONE)})
    write(GRADEBOOK, "name,instructor\ndoe (Canvas 12),7.5\nAl_12_assignsubmission_file,2\nex (Canvas 5),excused")
    entries = {"roe_LATE_12_8_gelu.py": "right", "roe_13_9_hw.zip": b"damaged", "ex_5_2_link.html": ""}
    result = run("second", entries | {"Al_12_assignsubmission_file": ONE})
    assert points() == {"roe (Canvas 12)": "7.5", "Al (Moodle 12)": "2.0", "ex (Canvas 5)": "excused"}
    assert Path("marks/canvas.csv").read_bytes() == (
        b'"Student","ID","SIS User ID","SIS Login ID","Section","Homework 1"\n"roe","12","","","",37.5\n'
    )
    assert Path("marks/moodle.csv").read_bytes() == (
        b'"Identifier","Full name","Grade","Last modified (grade)"\n"Participant 12","Al",32.0,""\n'
    )
    assert "leaves out 'ex (Canvas 5)' and 'roe (Canvas 13)'" in " ".join(result.notes)


def test_the_leaderboard_shows_no_id():
    marks = [Mark("gelu", "PASS", "", for_speed=True, time_us=1, example_us=1)]
    page = leaderboard_html([StudentRow("doe (Canvas 987654)", gpu="H100", marks=marks)], SYLLABUS)
    assert ">doe<" in page and "987654" not in page


def test_the_first_releases_records_and_points_are_found_by_id():
    record = {"schema": 1} | asdict(Record("H100", 1, [Mark(name, "PASS", "") for name in SYLLABUS.exercises]))
    write(Path(f"marks/records/doe_12_9_hw.{digest_of({'gelu': b'right'}, SYLLABUS)}.json"), json.dumps(record))
    write(GRADEBOOK, "name,instructor\ndoe_12_9_hw,7\ndoe_12_10_report,\n")
    result = run("class", {"doe_12_9_hw.zip": zipped(ONE)})
    assert (result.marked_now, result.rows[0].gpu, points()) == (0, "H100", {"doe (Canvas 12)": "7.0"})


NAMES = ["0012345", "=Bo", "Zoë Muñoz"]
CLEAN = "name,speed,instructor\n0012345,1,7.5\n'=Bo,1,0\nZoë Muñoz,1,-2\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "sep=;\r\n" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        CLEAN.replace(",", ", ").replace("name", "Student Name").replace("instructor", "Instructor (of 10)"),
        "Name: Homework 1,Instructor: Dr Li,\n,,\n" + CLEAN.title() + ",,\n\n",
        CLEAN.replace("0012345", "12345").replace("'", ""),
        "\n".join(sorted(CLEAN.splitlines())),
        CLEAN + CLEAN,
        "instructor,name\n7.50,12345.0\n0,=Bo\n-2,Zoë Muñoz",
    ],
)
def test_a_gradebook_as_people_save_it(text, encoding):
    found = place(read_lines(text.encode(encoding)), NAMES)
    assert (found.given, found.unplaced) == (dict(zip(NAMES, [7.5, 0, -2], strict=True)), [])


@given(st.dictionaries(st.text(min_size=1).map(readable).map(str.strip), st.integers(0, 40).map(lambda n: n / 4)))
def test_any_names_keep_their_points(typed):
    text = gradebook_csv([StudentRow(name) for name in typed], SYLLABUS, typed)
    found = place(read_lines(text.encode("utf-8-sig")), typed)
    assert found.given.items() <= typed.items() and len(found.given) + len(found.unplaced) == len(typed)
    assert not found.unplaced or any(name.startswith("'") for name in typed)


@pytest.mark.parametrize(("cell", "kept"), [('"1,234"', "1,234"), ("7,5", "7 or 7.5"), ("7/10", "7/10")])
def test_what_is_not_clearly_a_number_stays_text(cell, kept):
    assert place(read_lines(f"name,instructor\nAda,{cell}".encode()), ["Ada"]).given == {"Ada": kept}


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        ("12,7\n12,", "fits several"),
        ("Ada,7\nAda,8", "different points"),
        ("Adda,7", "no submission"),
        (",7", "no sub"),
    ],
)
def test_points_with_no_clear_owner_are_named_and_kept_run_after_run(lines, why):
    write(GRADEBOOK, f"name,instructor\nBo,1\n{lines}")
    for _ in range(2):
        note = run("class", dict.fromkeys(["012", "12", "Ada", "Bo"], ONE)).notes[0]
        assert why in note and f"'{lines.split(',')[0]}'" in note
        assert '"","","",7.0,' in GRADEBOOK.read_text() and points()["Bo"] == "1.0"


@pytest.mark.parametrize("content", [b"", b"PK\3\4\x81\0\xff", "name,mine\nA,7", 'name,instructor\n"A,7\nB,8'])
def test_an_unreadable_gradebook_is_kept_and_named(content):
    write(Path("marks"), {"gradebook.csv": content, "gradebook.xlsx": ""})
    notes = " ".join(run("class", {"doe_1_2_gelu.py": "right"}).notes)
    assert "No instructor points were carried over" in notes and "not from marks/gradebook.xlsx" in notes
    assert Path("marks/gradebook (edited 1).csv").exists() and "doe" not in Path("marks/canvas.csv").read_text()


def test_a_late_folder_in_between_loses_no_points():
    run("class", {"Ada": ONE, "Bo": ONE})
    write(GRADEBOOK, "name,instructor\nAda,7\nBo,8\n")
    assert "'Ada' were given to no student" in run("late", {"Bo": {}, "Cy": ONE}).notes[0]
    write(GRADEBOOK, GRADEBOOK.read_text() + "Cy,,,,9\n")
    assert (run("class").marked_now, points()) == (0, {"Ada": "7.0", "Bo": "8.0", "Cy": "9.0"})


@pytest.mark.parametrize(
    ("old", "new"),
    [("{", ""), ('"gelu"', '"rope"'), ("PASS", "PSAS"), ('"time_us": null', '"time_us": -1'), ('"schema": 1,', "")],
)
def test_a_damaged_record_is_set_aside_and_its_student_marked_again(old, new):
    run("class", {"Ada": ONE, "Bo": ONE})
    (file,) = Path("marks/records").glob("Ada.*")
    write(file, damaged := file.read_text().replace(old, new))
    result = run("class")
    assert (result.exit_code, result.marked_now, result.rows[0].correctness) == (0, 1, 30)
    assert "record of Ada was damaged" in result.notes[0] and file.with_suffix(".damaged").read_text() == damaged
