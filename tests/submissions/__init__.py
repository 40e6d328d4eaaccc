"""Kernel files as students hand them in, for the checker to judge: wrong, cheating, and right in other styles."""

from textwrap import dedent
from typing import NamedTuple

from hw_course.check.course import exercise

IMPORTS = "import torch\nimport torch.nn.functional as F\nimport triton\nimport triton.language as tl\n"


class Submission(NamedTuple):
    label: str
    op: str
    source: str  # the whole of `<op>.py`
    mistake: str | None  # what a good teacher would call it


def edited(op, edits):
    """The example for `op`, with each key of `edits` replaced by its value."""
    source = exercise(op).answer.read_text(encoding="utf-8")
    for old, new in edits.items():
        assert source.count(old) == 1, f"the example {op} has {old!r} {source.count(old)} times, not once"
        source = source.replace(old, new)
    return source


def from_example(op, label, mistake, edits):
    return Submission(f"{op}: {label}", op, edited(op, edits), mistake)


def from_scratch(op, label, mistake, *pieces):
    """A file of the usual imports, and then the pieces."""
    return Submission(f"{op}: {label}", op, IMPORTS + "".join(map(dedent, pieces)), mistake)
