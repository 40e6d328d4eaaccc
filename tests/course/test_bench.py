import json
import shlex
import shutil

import pytest
import torch

from hw_course.bench.audit import Floor
from hw_course.bench.data import SAMPLES
from hw_course.cases.costs import costing
from hw_course.check.course import EXAMPLES
from hw_course.harness.machine import Ceilings
from hw_kernels.plan import Plan
from hw_llm_decode.generate import load_language_model

SMALL = "llm", "--model", "small-mla-moe", "--random-weights"


@pytest.fixture(autouse=True)
def _somewhere_else(tmp_path_factory, monkeypatch):
    """A failing run saves a file where it is."""
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


def bench(hw, *arguments):
    code, out, _ = hw("bench", *arguments, "--device", "cpu", "--json")
    document = json.loads(out, parse_constant=pytest.fail)
    assert document.keys() == {"schema", "machine", "rows"}
    return code, document["rows"]


def folder_with(tmp_path, op, body):
    (tmp_path / f"{op}.py").write_text(f"from scratch_reference import OPS\n\ndef {op}(*args):\n    {body}\n")
    return tmp_path


def test_a_swap_is_run_counted_and_passed(hw):
    code, (row,) = bench(hw, "llm", "--kernels", "decoder.1:swiglu=example")
    assert (code, row["status"], row["mode"], row["weights"]) == (0, "PASS", "interpreted", "random")
    assert row["calls"]["swiglu"] == {"example": 4, "torch": 8}
    assert 0 < row["logit_error"] < 1e-5 and row["top1_agreement"] == 1
    assert "Shortened" in row["notes"][0]


@pytest.mark.parametrize(
    ("op", "body", "reason"),
    [
        ("swiglu", "return OPS['swiglu'](*args) * 1.02", "logit error"),
        ("softmax", "print('noise'); return args[0] * float('nan')", "NaN"),
        ("argmax", "return args[0].argmin(-1)", "best logit"),
        ("head_linear", "raise ValueError('oh dear')", "head_linear.py:4: ValueError: oh dear"),
    ],
)
def test_a_wrong_kernel_fails_and_the_other_plans_go_on(hw, tmp_path, op, body, reason):
    code, rows = bench(hw, *SMALL, "--kernels", folder_with(tmp_path, op, body), "--kernels", "swiglu=example")
    assert (code, [row["status"] for row in rows]) == (1, ["FAIL", "PASS"])
    assert reason in rows[0]["failures"][0]
    assert rows[0]["culprit"]["op"] == op


def test_the_first_wrong_call_is_saved_with_the_command_that_replays_it(hw, tmp_path):
    right = (EXAMPLES / "rms_norm.py").read_text()
    (tmp_path / "rms_norm.py").write_text(right.replace("x * x) / width", "x * x) / BLOCK"))
    code, (row,) = bench(hw, *SMALL, "--kernels", f"decoder.1-2={tmp_path}")
    assert (code, row["culprit"]["scope"], row["culprit"]["op"]) == (1, "decoder.1", "rms_norm")

    replay = *shlex.split(row["culprit"]["replay"])[1:], "--device", "cpu"
    code, out, _ = hw(*replay)
    assert code == 1 and "divided by BLOCK" in out
    (tmp_path / "rms_norm.py").write_text(right)
    assert hw(*replay)[0] == 0


def test_a_store_out_of_bounds_in_a_model_is_a_message_and_no_crash(hw, tmp_path):
    (tmp_path / "swiglu.py").write_text((EXAMPLES / "swiglu.py").read_text().replace("* up, mask=inside", "* up"))
    code, (row,) = bench(hw, *SMALL, "--kernels", tmp_path)
    assert code == 1 and "writes out of bounds" in row["failures"][0]


def test_fresh_templates_run_on_torch_and_exit_2(hw):
    hw("init")
    code, (row,) = bench(hw, *SMALL, "--kernels", "my_kernels")
    assert (code, row["status"], row["logit_error"]) == (2, "TODO", 0)
    assert "mla_decode" in row["todo"] and "gelu" not in row["todo"]


def test_a_students_swaps_can_be_made_with_the_examples(tmp_path):
    twin = Plan(f"tuned,decoder.0={folder_with(tmp_path, 'softmax', 'pass')}").as_example()
    slots = twin.bind("decoder.0", ["attention"]).slots
    assert [slots[op].backend for op in ("softmax", "weighted_sum", "attention")] == ["example", "tuned", "unfused"]


def test_unfinished_work_exits_2(hw, tmp_path):
    code, (row,) = bench(hw, *SMALL, "--kernels", folder_with(tmp_path, "rope", "raise NotImplementedError('TODO')"))
    assert (code, row["status"], row["todo"]) == (2, "TODO", ["rope"])


def test_perplexity_is_transformers(hw, small, tmp_path):
    (tmp_path / "text.txt").write_text(" ".join(f"t{n * 7 % 200}" for n in range(400)))
    model = "--model", small("llama-yarn")[1], "--data", tmp_path / "text.txt"
    code, (ours, theirs) = bench(hw, *model, "--kernels", "torch", "--against", "transformers")
    assert (code, theirs["kernels"]) == (0, "transformers eager")
    assert ours["perplexity"] == pytest.approx(theirs["perplexity"], rel=1e-4)


def test_word_error_rate_counts_words_in_order(hw, tmp_path):
    (tmp_path / "a.flac").write_bytes((SAMPLES / "bakery.flac").read_bytes())
    (tmp_path / "a.txt").write_text("THE VILLAGE BAKERY OPENS EARLY EVERY MORNING SATURDAY")
    code, rows = bench(hw, "--data", tmp_path, "--kernels", "torch", "--against", "transformers")
    assert (code, [row["wer"] for row in rows]) == (0, [2 / 8, 2 / 8])
    for row in rows:
        assert (row["wer_clip"], row["wer_said"]) == ("a.flac", "the village bakery opens early every morning saturday")
        assert row["wer_heard"] == "the village bakery opens early every saturday morning"


def test_the_table_shows_a_plan_as_it_was_typed(hw, tmp_path):
    folder = tmp_path / "[bold]"
    folder.mkdir()
    shutil.copy(EXAMPLES / "rope.py", folder)
    _, out, _ = hw("bench", *SMALL, "--device", "cpu", "--kernels", folder, "--verbose")
    assert "[bold]: rope×24" in " ".join(out.split()) and "PASS" in out


def test_a_steps_floor_is_its_active_weights_and_its_cache():
    floor = Floor(Ceilings(bytes_per_s=1e3, flops_per_s=float("inf")))  # so that a byte is a millisecond
    model = load_language_model("small-mla-moe", "torch", "cpu", random_weights=True)
    session = model.with_plan(Plan("torch", costing(floor.add))).begin([[1, 2, 3]])
    floor.ms = 0
    session.step()
    attention = 96 * (4 * 40 + 64) + 48 * 4 * 48 + 96 * 96 + (4 + 1) * 64  # four rows read, and one written
    mixture = 6 * 96 + 3 * 3 * 96 * 40
    elements = 96 + 3 * attention + 3 * 96 * 160 + 2 * mixture + 500 * 96
    assert floor.ms == pytest.approx(elements * torch.float32.itemsize)
