"""On a GPU, the benchmark and the comparison also lay a student's kernels over `library`."""

import json
import shutil
from dataclasses import replace

import pytest

from hw_course.bench.row import Row
from hw_course.bench.run import rival_plans
from hw_course.check.course import EXAMPLES
from hw_course.compare.ablation import Ablation
from hw_course.compare.columns import comparison_document
from hw_course.compare.result import Comparison, Trial, read_comparison
from hw_course.compare.run import default_baseline
from hw_course.compare.swaps import find_swaps
from hw_course.harness.model_workload import TextWorkload
from hw_kernels.edition import CLONE, HANDOUT
from hw_kernels.plan import Plan
from hw_llm_decode.loading import open_weights

SMALL = "--model", "small-mla-moe", "--random-weights", "--prompt-tokens", 6, "--new-tokens", 3


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    shutil.copy(EXAMPLES / "rms_norm.py", tmp_path / "mine")
    return tmp_path / "mine"


def row(kernels, status="PASS", calls=1):
    measured = Row("model", kernels, "llm", "random", "bf16", 1, calls={"rms_norm": {"mine": calls}})
    measured.status = status
    return measured


@pytest.mark.parametrize(
    ("rows", "added"),
    [
        ([row("torch"), row("mine", "TODO"), row("mine (as example)")], ["library", "library,mine"]),
        ([row("torch, decoder.0:rms_norm=mine")], ["library", "library,decoder.0:rms_norm=mine"]),
        ([row("library"), row("mine"), row("torch,mine")], ["library,mine"]),
        ([row("mine", "FAIL")], []),
        ([row("mine", "TODO", calls=0)], []),
        ([row("tuned,mine"), row("example"), row("library,mine")], []),
    ],
)
def test_which_plans_a_benchmark_adds(rows, added):
    assert rival_plans([each.kernels for each in rows if "(" not in each.kernels], rows) == added


@pytest.mark.parametrize(
    ("edition", "plan", "on_gpu", "baseline"),
    [
        (CLONE, "mine", True, "tuned"),
        (CLONE, "library", True, "tuned"),
        (CLONE, "library,mine", True, "library"),
        (CLONE, "library,mine", False, "library"),
        (HANDOUT, "mine", True, "library"),
        (HANDOUT, "torch,mine", True, "torch"),
        (HANDOUT, "mine", False, "torch"),
    ],
)
def test_a_comparisons_default_baseline(monkeypatch, edition, plan, on_gpu, baseline):
    monkeypatch.setattr("hw_course.compare.run.EDITION", edition)
    assert default_baseline(plan, on_gpu) == baseline


def test_a_folder_named_library_is_never_taken_for_the_rival(mine, monkeypatch):
    shutil.copytree(mine, "library")
    monkeypatch.setattr("hw_course.compare.run.EDITION", HANDOUT)
    assert rival_plans(["mine"], [row("mine")]) == []
    assert default_baseline("mine", on_gpu=True) == default_baseline("library,mine", on_gpu=True) == "torch"


def test_a_swap_can_be_tried_in_a_second_baseline():
    workload = TextWorkload(open_weights("small-mla-moe", "cpu", random=True), 1, 2, prompt_tokens=4)
    workload.prepare()
    ablation = Ablation(workload, "torch", graphs=False, rounds=5, ceilings=None)
    (swap,) = find_swaps("library", "library,mine", "op", lambda text: workload.tables(Plan(text)))
    alone, laid_over = ablation.try_in("library", swap)
    assert (alone.kernels, alone.status, laid_over.status, laid_over.undone) == ("library", "PASS", "PASS", [])
    assert ablation.baseline_row().kernels == "torch"


def test_the_rows_over_library_are_shown_saved_and_judged(tmp_path):
    machine = {"device": "a GPU", "bytes_per_s": 1e12, "flops_per_s": 1e14}
    what = "hw compare mine", "model", "llm", "random", "bf16", "tuned", "tuned,mine", "op", "graph", ["decoder.0"]
    plain = Comparison(machine, [Trial("baseline", "tuned")], *what)
    rows = [Trial("library", "library", total_ms=9.0), Trial("library,mine", "library,mine", "FAIL", ["it hangs"])]
    both = replace(plain, over_library=rows)
    assert "over_library" not in plain.as_json()
    assert (plain.exit_code, both.exit_code) == (0, 1)

    (tmp_path / "saved.json").write_text(json.dumps(both.as_json()))
    parts = comparison_document(read_comparison(tmp_path / "saved.json")).parts
    assert (parts[3].rows, parts[-1].lines) == (rows, [("library,mine", "it hangs")])


@pytest.mark.gpu
def test_the_benchmark_adds_them_on_a_gpu(hw):
    code, out, _ = hw("bench", "--kernels", "mine", *SMALL, "--repeats", 1, "--json")
    modes = {each["kernels"]: each["mode"] for each in json.loads(out)["rows"]}
    assert (code, modes["mine"], modes["library"], modes["library,mine"]) == (0, "eager", "graph", "graph")


@pytest.mark.gpu
def test_the_comparison_adds_them_on_a_gpu(hw):
    code, out, _ = hw("compare", "mine", *SMALL, "--rounds", 5, "--json")
    alone, laid_over = json.loads(out)["over_library"]
    assert (code, alone["kernels"], laid_over["status"]) == (0, "library", "PASS")
    assert "verdict" in laid_over
