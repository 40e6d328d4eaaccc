import json
import random
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from hw_course.bench.request import Request
from hw_course.check.course import EXAMPLES
from hw_course.compare import run
from hw_course.compare.advice import advise
from hw_course.compare.result import Cell, Comparison, Trial, read_comparison
from hw_course.compare.routing import experts_chosen
from hw_course.compare.swaps import find_swaps, grid_of, in_first_layers, plan_from_grid
from hw_course.compare.time_limit import OutOfTime, TimeLimit
from hw_course.compare.timeline import read_timeline
from hw_course.harness.child import Child, Progress
from hw_kernels.plan import UNFUSED, Plan
from hw_llm_decode.generate import LanguageModel, load_language_model
from hw_llm_decode.loading import open_weights, sketch
from scratch_reference import all_parts
from submissions import edited

RECORDED = Path(__file__).parents[2] / "hw_course/compare/recorded/whisper-tiny-by-op.json"
SMALL = "--model", "small-mla-moe", "--random-weights", "--prompt-tokens", 6, "--new-tokens", 2
STORE = "    tl.store(out_ptr + row * width + columns, x * tl.rsqrt(mean_square + eps) * weight, mask=inside)\n"
LOAD = "tl.load(x_ptr + row * row_stride + columns, mask=inside, other=0.0, volatile=True).to(tl.float32)"


def compare(hw, *arguments, device="cpu", predict=False):
    code, out, _ = hw("compare", *arguments, "--device", device, "--json", *([] if predict else ["--no-predict"]))
    document = json.loads(out, parse_constant=pytest.fail)
    return code, document, {row["name"]: row for row in document["rows"]}


def folder(path, *ops, rms_norm=None):
    """Worked answers, with the last line of rms_norm's kernel replaced if one is given."""
    path.mkdir()
    for op in ops:
        shutil.copy(EXAMPLES / f"{op}.py", path)
    if rms_norm:
        source = (EXAMPLES / "rms_norm.py").read_text()
        assert STORE in source
        (path / "rms_norm.py").write_text(source.replace(STORE, rms_norm))
    return path


def wasteful(times):
    return f"    for _ in range({times}):\n        x = tl.maximum(x, {LOAD})\n{STORE}"


def tables_of(plan):
    return sketch(LanguageModel, open_weights("small-mla-moe", "cpu", random=True), Plan(plan)).scopes


def test_a_kernel_that_is_slightly_wrong_in_one_layer_is_pointed_out(hw, tmp_path):
    """Only layer 0 is dense, with 160 hidden units. The logits hide the fault, and no case has that width."""
    mine = folder(tmp_path / "mine", "rms_norm")
    (mine / "swiglu.py").write_text(edited("swiglu", {"* up,": "* up * tl.where(width == 160, 1.0002, 1.0),"}))
    code, document, rows = compare(hw, mine, *SMALL)
    assert (code, rows["rms_norm"]["status"], rows["swiglu"]["status"]) == (1, "PASS", "FAIL")
    assert [failure.partition(":")[0] for failure in rows["swiglu"]["failures"]] == ["swiglu is wrong in decoder.0"]
    assert rows["swiglu"]["op_error"] == pytest.approx(2e-4, rel=0.01)
    wrong = [(cell["scope"], cell["op"]) for cell in document["cells"] if cell.get("error", 0) > 1e-5]
    assert wrong == [("decoder.0", "swiglu")]

    _, _, rows = compare(hw, mine, *SMALL, "--by", "layer")
    assert [name for name, row in rows.items() if row["status"] == "FAIL"] == ["decoder.0", "all"]


def test_without_a_gpu_a_wasteful_kernel_shows_in_its_bytes(hw, tmp_path):
    mine = folder(tmp_path / "mine", "swiglu", rms_norm=wasteful(50))
    code, document, rows = compare(hw, mine, *SMALL)
    assert (code, document["mode"]) == (0, "untimed")
    assert "No time is measured" in document["notes"][-1]
    assert not any(key.endswith("_ms") for row in rows.values() for key in row)
    assert document["advice"][0]["text"].startswith("Make rms_norm")
    assert rows["swiglu"]["own_change_bytes"] < 0 and rows["swiglu"]["launches"] < rows["baseline"]["launches"]

    # The head normalises one row of 96 for each of two tokens: 51 loads of it, one of the gain, and a store.
    (head,) = (cell for cell in document["cells"] if (cell["scope"], cell["op"]) == ("decoder.head", "rms_norm"))
    assert (head["launches"], head["bytes_moved"], head["least_bytes"]) == (2, 2 * 53 * 96 * 4, 2 * 3 * 96 * 4)


def test_an_undone_fusion_is_not_blamed_on_the_swap(hw, tmp_path):
    baseline = "softmax=example,attention=example"
    _, document, rows = compare(hw, baseline, f"{baseline},softmax={folder(tmp_path / 'mine', 'softmax')}", *SMALL)
    assert rows["softmax"]["undone"] == ["attention"]
    assert rows["softmax"]["own_change_bytes"] == 0 < rows["softmax"]["fusion_change_bytes"]
    assert any(each["text"].startswith("Fuse attention again") for each in document["advice"])


def test_a_plan_does_not_differ_from_itself(hw):
    code, document, rows = compare(hw, "swiglu=example", "swiglu=example", *SMALL)
    assert (code, list(rows)) == (0, ["baseline", "all"])
    assert (rows["all"]["own_change_bytes"], rows["all"]["routing_agreement"]) == (0, 1)
    assert "same code" in document["notes"][-2]


def test_a_crash_costs_only_its_own_row_and_a_wrong_router_lowers_agreement(hw, tmp_path):
    mine = folder(tmp_path / "mine", "swiglu")
    (mine / "softmax.py").write_text("def softmax(x):\n    raise ValueError('oh dear')\n")
    (mine / "moe_reduce.py").write_text("def moe_reduce(y, *others):\n    return y\n")
    (mine / "route.py").write_text(
        "from scratch_reference import OPS\n\ndef route(logits, *rest):\n    return OPS['route'](-logits, *rest)\n"
    )
    code, _, rows = compare(hw, mine, *SMALL, "--trace", tmp_path / "trace.json")
    assert (code, rows["swiglu"]["status"], rows["swiglu"]["routing_agreement"]) == (1, "PASS", 1)
    assert "softmax.py:2: ValueError: oh dear" in rows["softmax"]["failures"][0]
    assert "is wanted" in rows["moe_reduce"]["failures"][0]
    assert rows["route"]["routing_agreement"] < 0.2


def test_a_kernel_that_spoils_the_weights_or_exits_costs_only_its_own_row(hw, tmp_path):
    mine = folder(tmp_path / "mine", "rope", rms_norm=f"{STORE}    tl.store(weight_ptr + columns, 0.0, mask=inside)\n")
    (mine / "swiglu.py").write_text("import sys\n\ndef swiglu(x):\n    sys.exit(0)\n")
    code, document, rows = compare(hw, mine, *SMALL)
    assert (code, rows["rope"]["status"]) == (1, "PASS")
    assert "writes to its input `weight`" in rows["rms_norm"]["failures"][0]
    assert "swiglu.py:4: a kernel must not exit" in rows["swiglu"]["failures"][0]
    assert document["advice"][0]["text"].startswith("Fix swiglu, rms_norm first")


@pytest.mark.parametrize(
    "damage",
    [
        {"rows": []},
        {"machine": {}},
        {"scopes": []},
        {"notes": None},
        {"rows": [{"name": "a", "kernels": "b", "wer": "9"}]},
    ],
    ids=str,
)
def test_a_damaged_comparison_gets_one_line(hw, tmp_path, damage):
    (file := tmp_path / "saved.json").write_text(json.dumps(json.loads(RECORDED.read_text()) | damage))
    code, _, error = hw("compare", "--from", file)
    assert code == 1 and "is not what" in error


def test_the_files_are_written_and_a_saved_comparison_opens_again(hw, tmp_path):
    report, table, trace, saved = (tmp_path / name for name in ("a.html", "a.csv", "trace.json", "a.json"))
    _, document, _ = compare(hw, "swiglu=example", *SMALL, "--report", report, "--csv", table, "--trace", trace)
    names = {event["name"] for event in json.loads(trace.read_text())["traceEvents"]}
    assert {"decoder.1", "decoder.1:swiglu", "decoder.head:argmax"} <= names
    assert "<svg" in report.read_text() and len(table.read_text().splitlines()) == 3

    saved.write_text(json.dumps(document), encoding="utf-16")  # as PowerShell's `>` saves it
    assert read_comparison(saved).as_json() == document
    code, out, _ = hw("compare", "--from", saved)
    assert code == 0 and "swiglu" in out


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ((), 2, "give one plan"),
        (("torch", "torch", "torch"), 2, "give one plan"),
        (("gelu=example", *SMALL), 2, "calls no gelu"),
        (("example", "--report", "nowhere/report.html"), 1, "no folder"),
        (("example", "--csv", "."), 1, "is a folder"),
        (("--from", __file__), 1, "is not what"),
        (("--from", "a.json", "--csv", "./a.json"), 1, "named twice"),
        (("--from", "a.json", "--model", "granite"), 2, "runs nothing"),
        (("fp8_linear=example", *SMALL), 2, "--weights fp8"),
    ],
)
def test_a_mistake_gets_one_line(hw, arguments, code, message):
    given, out, error = hw("compare", *arguments)
    assert (given, out, len(error.splitlines())) == (code, "", 1) and message in error


@pytest.mark.parametrize("baseline", ["torch", "example", "tuned"])
@pytest.mark.parametrize("plan", ["example", "tuned", "tuned,rope=example,decoder.1:attention=torch", "route=example"])
def test_a_layers_swap_is_the_plan_there_and_the_baseline_elsewhere(baseline, plan):
    before, after = (grid_of(tables_of(text)) for text in (baseline, plan))
    for swap in find_swaps(baseline, plan, "layer", tables_of):
        if swap.name != "all":
            for (scope, op), backend in grid_of(tables_of(swap.plan)).items():
                wanted = (after if scope == swap.name else before)[scope, op]
                borrowed = {backend, wanted} == {"example", "tuned"} and not (EXAMPLES / f"../tuned/{op}.py").exists()
                assert backend == wanted or borrowed


@pytest.mark.parametrize("seed", range(10))
def test_a_grid_becomes_a_plan_that_makes_its_choices(seed):
    tables, draw = tables_of("torch"), random.Random(seed)
    places = [place for place in grid_of(tables) if (EXAMPLES / f"{place[1]}.py").exists()]
    choices = {place: draw.choice(["torch", "example", "tuned"]) for place in draw.sample(places, draw.randint(1, 50))}
    made = grid_of(tables_of(plan_from_grid("torch", tables, choices)))
    for (scope, op), backend in choices.items():
        assert made[scope, op] == (UNFUSED if backend == "torch" and all_parts(op) else backend)


def test_a_shortened_swap_has_each_op_in_the_first_layer_that_calls_it():
    swaps = find_swaps("torch", "torch,rms_norm=example,route=example", "op", tables_of)
    whole = in_first_layers(swaps[-1], "torch", tables_of)
    assert whole.places == {("decoder.0", "rms_norm"), ("decoder.1", "route")}
    assert {place for place, backend in grid_of(tables_of(whole.plan)).items() if backend == "example"} == whole.places


def test_rows_that_do_not_fit_in_the_time_limit_are_named_and_never_pass(small, tmp_path):
    weights, mine = (
        open_weights(str(small("whisper")[1]), "cpu", random=True),
        folder(tmp_path / "a b", "gelu", "argmax"),
    )
    comparison = run.compare(weights, str(mine), request=Request(new_tokens=2), every_layer=False, time_limit=0)
    assert [row.status for row in comparison.rows] == ["PASS", *["NOT RUN"] * 3]
    assert any("gelu, argmax, all" in note and f"`hw compare torch '{mine}'`" in note for note in comparison.notes)


def test_the_time_limit_ends_a_row_that_has_begun():
    with Child(progress=Progress(wait=TimeLimit(0).enforce), needs_torch=False) as child, pytest.raises(OutOfTime):
        child.call(time.sleep, 600)


def test_the_wait_and_each_row_are_told_as_they_are_known(hw):
    _, _, error = hw("compare", "swiglu=example,rope=example", *SMALL, "--device", "cpu", "--no-predict")
    told = [line.split(":")[0].split(" (")[0] for line in error.splitlines()[1:]]
    assert told[0].startswith("The rows will take roughly 1 min")
    assert told[1:] == [line for name in ("swiglu", "rope", "all") for line in (f"Swapping in {name}", name)]


def test_advice_is_only_about_the_swapped_kernels():
    comparison = Comparison({}, [], "", "", "asr", "random", "fp32", "torch", "mine", "op", "untimed", [])
    comparison.rows = [Trial("baseline", "")]
    comparison.cells = [
        Cell("encoder.0", "gelu", "torch", False, 1, 1, 0, 100, bytes_moved=900),
        Cell("encoder.0", "softmax", "mine", True, 1, 1, 0, 100, bytes_moved=200),
    ]
    assert [each.text.partition(" move")[0] for each in advise(comparison)] == ["Have softmax (mine)"]


def test_rows_columns_and_neighbours_make_short_rules():
    tables = tables_of("torch")

    def plan(wanted):
        return plan_from_grid("torch", tables, {place: "tuned" for place in grid_of(tables) if wanted(*place)})

    assert plan(lambda scope, op: op == "rope") == "torch,rope=tuned"
    assert plan(lambda scope, op: scope == "decoder.1") == "torch,decoder.1=tuned"
    assert plan(lambda scope, op: op == "rope" and scope != "decoder.0") == "torch,decoder.1-2:rope=tuned"


def test_the_experts_shown_are_those_that_transformers_chooses(small):
    theirs, checkpoint = small("granite")
    ids, chosen = [5, 9, 2, 7, 11], []
    hooks = [
        layer.block_sparse_moe.router.register_forward_pre_hook(
            lambda router, inputs: chosen.append((router, inputs[0]))
        )
        for layer in theirs.model.layers
    ]
    theirs(torch.tensor([ids]))
    for hook in hooks:
        hook.remove()
    for plan in ("torch", "moe=tuned"):
        ours = experts_chosen(load_language_model(str(checkpoint), plan, "cpu"), ids)
        for experts, (router, x) in zip(ours.values(), chosen, strict=True):
            logits = x.view(len(ids), -1) @ next(router.parameters()).T
            assert experts.tolist() == logits.topk(experts.shape[1]).indices.tolist()


def test_a_kernel_counts_for_the_ranges_that_launched_it_and_not_while_it_waits():
    def launch(number, at, start, end):
        args = {"correlation": number}
        return [
            {"cat": "cuda_driver", "ts": at, "args": args},
            {"cat": "kernel", "ts": start, "dur": end - start, "args": args},
        ]

    ranges = [("decoder.0", 0, 90), ("decoder.0:mlp", 0, 50), ("decoder.0:linear", 20, 20)]
    events = [{"cat": "user_annotation", "name": name, "ts": at, "dur": length} for name, at, length in ranges]
    timeline = read_timeline(events + launch(1, 10, 1000, 3000) + launch(2, 30, 1500, 4000) + launch(3, 60, 9000, 9500))
    assert timeline.total == (3, 3.5)
    assert timeline.places == {("decoder.0", "mlp"): (2, 3.0), ("decoder.0", "linear"): (1, 1.0)}


def test_advice_puts_what_was_measured_first_and_leaves_out_noise():
    def cell(op, ms, floor):
        return Cell("decoder.0", op, "mine", True, 1, 1, 0, 0, kernel_ms=ms, floor_ms=floor)

    comparison = Comparison({}, [], "", "", "llm", "random", "bf16", "tuned", "mine", "op", "graph", [])
    comparison.cells = [cell("rope", 1, 0.1), cell("gelu", 3, 1), cell("linear", 20, 10)]
    comparison.rows = [
        Trial("baseline", ""),
        Trial("rope", "", own_change_ms=0.2, noise_ms=0.3),
        Trial("gelu", "", own_change_ms=1.0, fusion_change_ms=2.0, noise_ms=0.3, undone=["linear_gelu"]),
    ]
    assert [(each.text.split()[:2], each.saves_ms) for each in advise(comparison)] == [
        (["Fuse", "linear_gelu"], 2),
        (["Make", "gelu"], 1),
        (["Bring", "linear"], 10),
    ]


@pytest.mark.slow
def test_speech_rows_have_a_word_error_rate(hw):
    code, document, rows = compare(hw, "gelu=example")
    assert rows["gelu"]["kernels"] == "torch,encoder.stem:gelu=example,decoder.0:gelu=example"
    assert any("--every-layer" in note for note in document["notes"])
    assert (code, rows["gelu"]["wer"], rows["gelu"]["wer_change"]) == (0, rows["baseline"]["wer"], 0)


@pytest.mark.gpu
def test_on_a_gpu_the_rows_are_timed_alike_and_a_wrong_layer_shows_in_bf16(hw, tmp_path):
    right = folder(tmp_path / "right", "rms_norm")
    wrong = folder(tmp_path / "wrong", rms_norm=STORE.replace("* weight", "* weight * 1.01"))
    plan = f"rms_norm={right},decoder.1:rms_norm={wrong}"
    _, document, rows = compare(hw, plan, *SMALL, "--by", "layer", device="cuda")
    assert [name for name, row in rows.items() if row["status"] == "FAIL"] == ["decoder.1", "all"]
    assert document["mode"] == "graph" and all(cell["launches"] for cell in document["cells"])
    _, document, _ = compare(hw, "decoder.1:grouped_linear=torch", *SMALL, device="cuda")
    assert document["mode"] == "eager" and "grouped_linear waits" in document["notes"][-1]


def test_without_a_gpu_a_slow_kernel_shows_in_its_own_layers_predicted_time(hw, tmp_path):
    slowly = "    for _ in range(400):\n        x = tl.maximum(x, " + LOAD + ")\n" + STORE
    plan = f"decoder.1:rms_norm={folder(tmp_path / 'mine', 'rms_norm', rms_norm=slowly)}"
    code, document, rows = compare(hw, plan, *SMALL, "--card", "a100", predict=True)
    baseline, swapped = rows["baseline"], rows["rms_norm"]
    assert (code, document["predicted_for"]) == (0, "A100") and "data sheet" in " ".join(document["notes"])
    assert swapped["predicted_tokens_per_s"] < baseline["predicted_tokens_per_s"]
    (cell,) = (cell for cell in document["cells"] if cell["swapped"])
    assert cell["scope"] == "decoder.1"
    assert cell["predicted_ms"] - cell["baseline_predicted_ms"] == pytest.approx(swapped["predicted_change_ms"], 1e-4)


def test_advice_names_the_op_with_the_longest_predicted_time():
    comparison = read_comparison(RECORDED)
    comparison.rows = [replace(row, own_change_ms=None, fusion_change_ms=None) for row in comparison.rows]
    comparison.rows[-1].predicted_ms = 100
    for cell in comparison.cells:
        cell.predicted_ms = 5 if cell.op == "linear" else 0.01
    first, second, _ = (each.text for each in advise(comparison))
    assert "`hw profile linear --kernels example`" in first and "predicted" not in second
