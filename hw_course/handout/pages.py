"""A handout's Markdown: its own README, and the clone's pages without quotes from or links to missing files."""

import posixpath
import re
from collections.abc import Collection
from itertools import groupby
from pathlib import Path

from jinja2 import StrictUndefined, Template

from hw_course.check.course import course
from hw_course.check.exercise import ASSIGNMENTS
from hw_course.grade.syllabus import Syllabus

QUOTATION = re.compile(r"<!-- source: (?P<path>\S+) \w+ -->.*?<!-- end -->", re.DOTALL)
LINK = re.compile(r"(?s:```.*?```)|`[^`]*`|\[(?P<label>[^][]*)\]\((?!\w+:)(?P<path>[^)#]+)[^)]*\)")  # or code, to skip
SAMPLE = re.compile(r"^```.*?^```$", re.DOTALL | re.MULTILINE)
RUNS_ANSWERS = re.compile(r'hw lab |"example"')
CANNOT_RUN = "*The next sample runs worked answers, so you can read it, but you cannot run it in the handout.*"


def readme(syllabus: Syllabus) -> str:
    chosen = [each for name, each in course(syllabus.own_folder).items() if name in syllabus.exercises]
    parts = {ASSIGNMENTS[name]: list(group) for name, group in groupby(chosen, lambda each: each.assignment)}
    weighted = len({each.marks for each in chosen}) > 1
    source = Path(__file__).with_name("README.md.jinja").read_text(encoding="utf-8")
    template = Template(source, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    flags = {"weighted": weighted, "on_the_track": any(each.is_speed for each in chosen)}
    return template.render(syllabus=syllabus, title=as_text(syllabus.title), first=chosen[0].name, parts=parts, **flags)


def as_text(text: str) -> str:
    return re.sub(r"[][\\`*_<>&#|~$]", r"\\\g<0>", " ".join(text.split()))


def for_handout(page: str, text: str, files: Collection[str]) -> str:
    """The page, with no quotation from a file that is not among `files`, and no link to one.

    In a lesson, each command either works in the handout, or has a note above it which says that it does not.
    """

    def sample(found: re.Match[str]) -> str:
        return f"{CANNOT_RUN}\n\n{found[0]}" if RUNS_ANSWERS.search(found[0]) else found[0]

    def quotation(found: re.Match[str]) -> str:
        return found[0] if found["path"] in files else "*This worked answer is not in the handout.*"

    def link(found: re.Match[str]) -> str:
        if not found["path"]:
            return found[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page), found["path"]))
        is_there = any(f"{file}/".startswith(f"{target}/") for file in files)
        return found[0] if is_there else f"{found['label']} (not in the handout)"

    if page.startswith("hw_course/lessons/"):
        text = SAMPLE.sub(sample, text).replace("--kernels tuned", "--kernels my_kernels")
    return LINK.sub(link, QUOTATION.sub(quotation, text))
