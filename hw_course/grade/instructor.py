"""Read the instructor's points from a gradebook, as a spreadsheet saved it, and find the student of each line."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from charset_normalizer import from_bytes

from hw_course.grade.listing import readable
from hw_course.grade.names import Student, student_called, students_called
from hw_course.reports.spreadsheet import as_cell
from hw_kernels.errors import UserError

COLUMNS = ("name", "correctness", "speed", "subtotal", "instructor", "problem", "flags", "gpu")
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
NUMBER = re.compile(r"[-+]?(\d+|\d*\.\d+|\d*,\d\d?)")  # 7,5 is a number, but 1,234 could be either of two
ABSENT = "no submission in this folder has that name"
UNCLEAR = "the name fits several students or lines"
DIFFERENT = "the student has several lines, with different points"


class Line(NamedTuple):
    name: str
    points: float | str  # text that is not a number is kept as it was typed
    problem: str = ""


@dataclass
class InstructorPoints:
    given: dict[str, float | str] = field(default_factory=dict)  # by the student's name in this run
    unplaced: list[Line] = field(default_factory=list)  # points that could not be given to any student of this run
    in_doubt: set[str] = field(default_factory=set)  # the students whom those points may belong to


def read_lines(gradebook: bytes) -> list[Line]:
    """The header is the row that is most like ours. It also shows which character separates the cells."""
    text = str(from_bytes(gradebook, cp_isolation=ENCODINGS, threshold=100).best())
    readings = ((row, rows) for rows in tables(text) for row in rows)
    header, rows = max(readings, key=lambda reading: likeness(reading[0]), default=([], []))
    name, points = column(header, "name"), column(header, "instructor")
    if name is None or points is None or name == points:
        raise UserError("it is not valid CSV with one column `name` and one column `instructor`")
    lines, start = [line_of(cells, name, points, len(header)) for cells in rows], rows.index(header)
    # Above the header there may be a title. There may also be students, if the header was sorted with them.
    above = [line for line in lines[:start] if line.name and isinstance(line.points, float)]
    return above + [line for line in lines[start:] if line != lines[start]]


def tables(text: str) -> Iterator[list[list[str]]]:
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            yield list(reader)


def likeness(row: Sequence[str]) -> tuple[int, int]:
    """How many of our columns this row names exactly, and how many of its cells have such a name in them."""
    cells = [cell.strip().casefold() for cell in row]
    return len(set(cells) & set(COLUMNS)), sum(any(title in cell for title in COLUMNS) for cell in cells)


def column(header: Sequence[str], title: str) -> int | None:
    """The only column with this title, or else the only one whose title has this word."""
    words = [re.findall(r"\w+", cell.casefold()) for cell in header]
    exact = [index for index, each in enumerate(words) if each == [title]]
    found = exact or [index for index, each in enumerate(words) if title in each]
    return found[0] if len(found) == 1 else None


def line_of(cells: list[str], name: int, points: int, width: int) -> Line:
    cells = [readable(cell).strip() for cell in cells] + [""] * width
    if any(cells[width:]) and cells[points] and cells[points + 1].isdigit():  # 7,5 was typed without quotes
        return Line(cells[name], f"{cells[points]} or {cells[points]}.{cells[points + 1]}")
    typed = cells[points]
    return Line(cells[name], float(typed.replace(",", ".")) if NUMBER.fullmatch(typed) else typed)


def loosely(student: Student) -> str:
    """The student's key, without what a spreadsheet may change: it turns 0012345 into 12345, for example."""
    return student.key if student.site else re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", student.name.strip("' ").casefold())


def place(lines: Sequence[Line], names: Collection[str]) -> InstructorPoints:
    """Give each line's points to the one student, among these names, whom that line can mean."""
    students, result = students_called(line.name for line in lines), InstructorPoints()
    present = {as_cell(name).strip(): student_called(name) for name in names}
    groups: dict[str, tuple[list[Line], list[str]]] = defaultdict(lambda: ([], []))
    for line in lines:
        groups[loosely(present.get(line.name, students[line.name]))][0].append(line)
    for name in names:
        groups[loosely(student_called(name))][1].append(name)

    for alike, candidates in groups.values():
        spellings = [line.name for line in alike]
        typed = [line for line in alike if line.points != ""]
        is_one_student = len(candidates) == 1 and (len(set(spellings)) == 1 or student_called(candidates[0]).site)
        for line in typed:
            exact = [name for name in candidates if as_cell(name).strip() == line.name]
            if is_one_student and len({each.points for each in typed}) == 1:
                result.given[candidates[0]] = line.points
            elif not is_one_student and len(exact) == spellings.count(line.name) == 1:
                result.given[exact[0]] = line.points
            else:
                problem = DIFFERENT if is_one_student else UNCLEAR if candidates else ABSENT
                result.unplaced.append(line._replace(problem=problem))
                result.in_doubt.update(candidates)
    return result
