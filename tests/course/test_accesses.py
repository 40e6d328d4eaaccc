"""The pictures of what a kernel touches, against offsets that are worked out by hand. Blocks are 16 wide."""

import io
import re

import numpy as np
import pytest
from rich.console import Console

from hw_course.check.course import EXAMPLES, TEMPLATES
from hw_course.teach import accesses
from hw_course.teach.accesses import rows_of, show_accesses
from hw_kernels.errors import UserError
from submissions import edited

LAUNCH = "    vector_add_kernel[grid](x, y, out, count, **block)\n"
STORE = "tl.store(out_ptr + offsets, x + y, mask=inside)"
BY_BLOCK = "0" * 16 + "1" * 16 + "2" * 5


@pytest.fixture
def draw(tmp_path):
    """Edits an example, and gives the exit code and the text."""

    def draw(op, edits=None, program=None, **options):
        (tmp_path / f"{op}.py").write_text(edited(op, edits or {}), encoding="utf-8")
        console = Console(file=io.StringIO(), width=200, **options)
        return show_accesses(op, str(tmp_path), console, program), console.file.getvalue()

    return draw


def under(heading, text):
    """The lines of the first picture with this heading."""
    return [line.strip() for line in text.split(f"\n{heading}\n")[1].split("\n\n")[0].splitlines()]


def test_each_program_marks_its_own_block(draw):
    code, text = draw("vector_add")
    assert code == 0
    for heading in ("x_ptr [37], read", "y_ptr [37], read", "out_ptr [37], written"):
        assert under(heading, text) == [BY_BLOCK]


def test_overlaps_and_gaps_show(draw):
    """Programs 0, 1 and 2 take offsets 0-15, 1-16 and 2-17."""
    _, text = draw("vector_add", {".to(tl.int64) * BLOCK": ""})
    assert under("out_ptr [37], written", text) == ["0" + "*" * 16 + "2" + "." * 19]


def test_a_program_that_reads_twice_is_still_one_program(draw):
    _, text = draw("vector_add", {"tl.load(y_ptr": "tl.load(x_ptr"})
    assert under("x_ptr [37], read", text) == [BY_BLOCK] and "y_ptr [37], untouched" in text


def test_a_grid_of_two_axes_has_a_key(draw):
    _, text = draw("add_bias")
    assert "2 (0, 2)   3 (1, 0)" in text
    assert under("x_ptr [19, 37], read", text) == [f"rows 0-15  {BY_BLOCK}", f"rows 16-18  {'3' * 16}{'4' * 16}55555"]
    assert under("bias_ptr [37], read", text) == ["*" * 37]


@pytest.mark.parametrize("program", ["1,2", "(1, 2)", "1,2,0"])
def test_one_program_alone(draw, program):
    """It takes rows 16-18 and columns 32-36 of x."""
    _, text = draw("transpose", program=program)
    assert under("x_ptr [1, 19, 37], read", text) == [f"rows 0-15  {'.' * 37}", f"rows 16-18  {'.' * 32}55555"]
    assert under("out_ptr [37, 19], written", text) == [f"rows 0-31  {'.' * 19}", f"rows 32-36  {'.' * 16}555"]


def test_a_view_is_drawn_in_its_own_shape(draw):
    _, text = draw("row_sum", {"rows, width = x.shape": "x = x[1:, :20]\n    rows, width = x.shape"})
    assert under("x_ptr [2, 20], read", text) == [f"row 0  {'0' * 20}", f"row 1  {'1' * 20}"]


def test_it_draws_up_to_an_access_out_of_bounds(draw):
    code, text = draw("vector_add", {"x + y, mask=inside": "x + y"})
    assert (code, under("y_ptr [37], read", text)) == (1, [BY_BLOCK])
    assert under("out_ptr [37], written", text) == [BY_BLOCK.replace("2", ".")]
    assert re.search(r"Stopped at vector_add.py:\d+, .*program 2 writes out of bounds, at offset 37", text)


def test_a_race_is_drawn_and_named(draw):
    code, text = draw("row_sum", {"out_ptr + row,": "out_ptr,"})
    assert (code, under("out_ptr [3], written", text)) == (1, ["*.."]) and "a data race" in text


def test_atomics_are_told_from_stores(draw):
    code, text = draw("row_sum", {"tl.store(out_ptr + row,": "tl.atomic_add(out_ptr + row // 2,"})
    assert (code, under("out_ptr [3], updated atomically", text)) == (0, ["*2."])


def test_launches_are_drawn_apart(draw):
    _, text = draw("vector_add", {LAUNCH: LAUNCH.replace("grid", "(1,)") + LAUNCH.replace("grid", "(0,)") + LAUNCH * 5})
    _, first, empty, third, *rest = text.split("vector_add_kernel, on a grid")
    assert under("out_ptr [37], written", first) == ["0" * 16 + "." * 21]
    assert "no programs" in empty and under("out_ptr [37], written", third) == [BY_BLOCK]
    assert len(rest) == 3 and "the first 6 of 7 launches" in text


def test_a_large_tensor_is_cropped_with_a_note():
    *rows, below, beside = (line.plain.strip() for line in rows_of(np.arange(20)[:, None].repeat(200, axis=1)))
    assert rows[-1] == f"row 11  {'b' * 96}"
    assert (below, beside) == ("(the first 12 of 20 rows)", "(the first 96 of 200 columns)")


def test_colour_adds_nothing_that_the_marks_lack(draw):
    _, coloured = draw("add_bias", force_terminal=True, color_system="standard")
    assert "\x1b[" in coloured and re.sub(r"\x1b\[[\d;]*m", "", coloured) == draw("add_bias")[1]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("tl.stor(x)", "AttributeError"),
        ("while True: pass", "still running after 1 s"),
        ("raise SystemExit", "must not exit"),
    ],
)
def test_a_kernel_that_does_not_finish_ends_in_one_line(draw, monkeypatch, statement, reason):
    draw("vector_add")  # so that the time limit is not spent on warming up
    monkeypatch.setattr(accesses, "SECONDS", 1)
    code, text = draw("vector_add", {STORE: statement})
    assert (code, under("x_ptr [37], read", text)) == (1, ["0" * 16 + "." * 21])
    assert re.match(f"Stopped at vector_add.py.*{reason}", text.splitlines()[-1])


def test_a_launch_that_never_starts_is_one_line(draw):
    with pytest.raises(UserError, match=r"^vector_add.py:\d+: TypeError: 'float' object .* integer, in `[^\n]*`$"):
        draw("vector_add", {"[grid]": "[(count / 16,)]"})


@pytest.mark.parametrize(
    ("op", "kernels", "program", "complaint"),
    [
        ("vector_add", TEMPLATES, None, "still a TODO"),
        ("vector_ad", "example", None, "did you mean 'vector_add'"),
        ("asr", "example", None, "not one Triton exercise"),
        ("mlp", "example", None, "no kernel of its own"),
        ("gelu_mlp", EXAMPLES, None, "has no gelu_mlp.py"),
        ("vector_add", "torch", None, "name a folder"),
        ("vector_add", "example", "3", r"no program 3 in a grid of \(3,\)"),
        ("add_bias", "example", "1", "an id for each axis"),
        ("vector_add", "example", "-1", "not a program's id"),
    ],
)
def test_nothing_to_draw_is_one_line(op, kernels, program, complaint):
    console = Console(file=io.StringIO())
    with pytest.raises(UserError, match=complaint):
        show_accesses(op, str(kernels), console, program)
    assert console.file.getvalue() == ""
