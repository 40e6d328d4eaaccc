import re
from pathlib import Path

from hw_course.check.course import course

CHAPTERS = Path(__file__).parents[1] / "hw_course/lessons/chapters"
ROW = re.compile(r"^\| `(\w+)` \|.*\| (\w+) \| `hw check \1` \|$", re.MULTILINE)


def test_each_exercise_of_the_assignments_is_in_one_chapter():
    listed = [row for page in CHAPTERS.glob("*.md") for row in ROW.findall(page.read_text(encoding="utf-8"))]
    assigned = [(name, each.assignment) for name, each in course().items()]
    assert sorted(listed) == sorted(row for row in assigned if row[1] in ("asr", "llm", "production", "int4"))
