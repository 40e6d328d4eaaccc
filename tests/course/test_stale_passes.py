"""A PASS is about the files as they are now, and about kernels that really ran."""

import json
import shutil
from pathlib import Path

import pytest

from hw_course.check import run as checker
from hw_course.check.course import EXAMPLES
from hw_course.check.sources import digest_of
from hw_course.check.verdict import has_passed
from hw_course.compare.swaps import grid_of
from hw_course.demo.grid import Grid
from hw_course.demo.pages.board import never_called
from hw_course.demo.plans import outline
from hw_kernels.files import run_file
from hw_kernels.plan import Plan
from hw_llm_decode.generate import load_language_model
from submissions import edited

SMALL = "--model", "small-mla-moe", "--random-weights", "--prompt-tokens", 6, "--new-tokens", 2, "--device", "cpu"
FIRST_BLOCK_ONLY = edited("argmax", {"range(0, width, BLOCK)": "range(0, 1)"})


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Saves files in my_kernels: worked answers by name, and any others by keyword."""
    monkeypatch.chdir(tmp_path)
    (folder := Path("my_kernels")).mkdir()

    def save(*answers, **sources):
        for op in answers:
            shutil.copy(EXAMPLES / f"{op}.py", folder)
        for name, source in sources.items():
            (file := folder / f"{name.replace('__', '/')}.py").parent.mkdir(exist_ok=True)
            file.write_text(source, encoding="utf-8")
        return folder

    return save


def rows_of(result):
    return json.loads(result[1])["rows"]


def status_of(name):
    return next(each.status for each in checker.progress() if each.name == name)


def test_a_row_fails_for_a_file_that_the_checker_fails_though_the_run_is_right(hw, mine):
    mine("swiglu", argmax=FIRST_BLOCK_ONLY)
    (row,) = rows_of(result := hw("bench", "--kernels", "my_kernels", *SMALL, "--json"))
    assert (result[0], row["status"], row["top1_agreement"]) == (1, "FAIL", 1)
    assert row["failures"] == ["argmax.py fails `hw check argmax` (likely mistake: row wider than BLOCK)"]

    rows = rows_of(hw("compare", "my_kernels", *SMALL, "--json", "--no-predict"))
    statuses = {row["name"]: row["status"] for row in rows}
    assert statuses == {"baseline": "PASS", "swiglu": "PASS", "argmax": "FAIL", "all": "FAIL"}


def test_a_wrong_file_that_the_model_has_no_place_for_fails_no_row(hw, mine):
    mine("swiglu", gelu="def gelu(x):\n    return 42\n")
    code, out, _ = hw("bench", "--kernels", "my_kernels", *SMALL)
    assert code == 0 and "×" not in out
    assert out.splitlines()[-1].endswith("hw compare my_kernels --model small-mla-moe --random-weights")


def test_transcribe_and_generate_warn_of_such_a_file(hw, mine, small):
    from hw_course.bench.data import SAMPLES

    mine(argmax=FIRST_BLOCK_ONLY)
    for command in (
        ("generate", "t5", "--raw", "--max-new-tokens", 2, "--model", small("llama-yarn")[1]),
        ("transcribe", SAMPLES / "bakery.flac", "--model", small("whisper")[1]),
    ):
        code, out, err = hw(*command, "--kernels", "my_kernels", "--device", "cpu", "--json")
        assert code == 0 and json.loads(out) and "warning: argmax.py fails `hw check argmax`" in err


def test_a_file_that_has_passed_is_not_checked_again(hw, mine):
    file = mine("swiglu") / "swiglu.py"
    assert ["Checking swiglu" in hw("bench", "--kernels", "my_kernels", *SMALL)[2] for _ in range(2)] == [True, False]
    assert has_passed(file, on_gpu=False) and not has_passed(file, on_gpu=True)


def test_a_kernel_that_a_fusion_hides_is_said_never_to_have_run(hw, mine):
    mine("swiglu", "linear_swiglu")
    plan = "decoder.0=my_kernels"
    (row,) = rows_of(hw("bench", "--kernels", plan, *SMALL, "--json"))
    assert (row["status"], row["never_called"]) == ("PASS", ["swiglu"])
    assert "Never called, and so not tested here: swiglu." in hw("bench", "--kernels", plan, *SMALL)[1]

    code, out, _ = hw("compare", plan, "--by", "layer", *SMALL, "--no-predict", "--report", "report.html")
    assert code == 0 and "never called, and so not tested decoder.0 swiglu" in " ".join(out.split())
    assert "never called" in Path("report.html").read_text(encoding="utf-8")


def test_a_row_in_which_no_swapped_kernel_ran_is_not_a_pass(hw, mine):
    mine("mla_decode")
    one_token = *SMALL, "--new-tokens", 1, "--json"
    for row in (
        rows_of(hw("bench", "--kernels", "my_kernels", *one_token))[-1],
        rows_of(hw("compare", "my_kernels", *one_token))[-1],
    ):
        assert (row["status"], row["never_called"]) == ("NOT RUN", ["mla_decode"])


def test_the_grid_names_a_painted_cell_that_a_fusion_hides(mine, small):
    mine("gelu", "linear_gelu")
    grid = Grid(outline(str(small("whisper")[1])), "torch")
    grid.paint("my_kernels", "decoder.0", "gelu")
    assert never_called(grid, Plan(grid.plan)) == ""
    grid.paint("my_kernels", "decoder.0")
    assert never_called(grid, Plan(grid.plan)) == "gelu in decoder.0"


@pytest.mark.parametrize("plan", ["torch", "example", "tuned", "tuned,softmax=example,decoder.1:moe_map=example"])
def test_what_a_plan_calls_hidden_is_what_binding_leaves_out(plan):
    model = load_language_model("small-mla-moe", plan, "cpu", random_weights=True)
    hidden = {(table.scope, op) for table in model.scopes for op in model.plan.hidden(table)}
    assert hidden == grid_of(model.scopes).keys() - {(each.scope, op) for each in model.scopes for op in each.functions}


@pytest.mark.parametrize(
    ("statement", "helper"),
    [
        ("import helper", "helper"),
        ("from my_kernels.helper import VALUE", "helper"),
        ("from my_kernels import helper", "helper"),
        ("import middle", "helper"),
        ("from tools.deep import VALUE", "tools__deep"),
        ("import importlib; importlib.import_module('helper')", "helper"),
    ],
)
def test_a_digest_follows_the_helpers_and_nothing_else(mine, statement, helper):
    file = mine(gelu=statement, middle="import gelu, helper", helper="VALUE = 1", tools__deep="VALUE = 1") / "gelu.py"
    before = digest_of(file)
    mine(softmax="import gelu", scratch="")
    assert digest_of(file) == before
    mine(**{helper: "VALUE = 2"})
    assert digest_of(file) != before


def test_a_pass_lapses_when_a_helper_changes(hw, mine):
    uses_helper = {"0.7071067811865476": "ROOT", "import triton\n": "import triton\nfrom constants import ROOT\n"}
    mine(gelu=edited("gelu", uses_helper), constants="import triton.language as tl\nROOT = tl.constexpr(0.5**0.5)")
    assert hw("check", "gelu", "--device", "cpu")[0] == 0 and status_of("gelu") == "PASS"
    mine(constants="ROOT = 2")
    assert status_of("gelu") == "UNCHECKED"


def test_an_edit_during_the_check_is_not_covered_by_its_verdict(hw, mine, monkeypatch):
    remember = checker.remember
    mine("gelu")
    monkeypatch.setattr(checker, "remember", lambda *args, **kwargs: mine(gelu="") and remember(*args, **kwargs))
    assert hw("check", "gelu", "--device", "cpu")[0] == 0 and status_of("gelu") == "UNCHECKED"


@pytest.mark.parametrize("note", ['{"9f86d081884c7d65": "PASS"}', "[]", "PASS"], ids=["first release", "list", "text"])
def test_an_older_or_damaged_note_is_no_pass(mine, note):
    (notes := mine("gelu") / ".verdicts").mkdir()
    (notes / "gelu.json").write_text(note)
    assert status_of("gelu") == "UNCHECKED"


def test_a_helper_in_a_subfolder_is_loaded_afresh(mine):
    file = mine(gelu="from tools.deep import VALUE\ndef gelu(): return VALUE", tools__deep="VALUE = 1") / "gelu.py"
    assert run_file(file)() == 1
    mine(tools__deep="VALUE = 22")
    assert run_file(file)() == 22
