"""Kernels that are right in small, equal tiles and in their first autotune config, and wrong as a GPU runs them."""

import pytest

from hw_course.cases import TABLE
from hw_course.check.course import EXAMPLES
from hw_course.check.run import check
from hw_course.check.settings import Settings
from hw_course.check.tilings import unequal_tilings
from submissions import edited

LINEAR_TILES = "tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64), BLOCK_K=(K, 32))"
STEP = "range(0, K, BLOCK_K)"

# Each program adds one block to its row's total. `ADDS_UP.format` takes the autotuner's options and the kernel's end.
ADDS_UP = """
import torch
import triton
import triton.language as tl

@triton.autotune([triton.Config({{"BLOCK": size}}) for size in {sizes}], key=["width"]{options})
@triton.jit
def kernel(x_ptr, out_ptr, stride, width, BLOCK: tl.constexpr):
    {first_line}
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + tl.program_id(0) * stride + columns, mask=columns < width, other=0.0)
    tl.atomic_add(out_ptr + tl.program_id(0), tl.sum(x.to(tl.float32)))

def row_sum(x):
    out = torch.zeros(len(x), device=x.device)
    kernel[lambda meta: (len(x), triton.cdiv(x.shape[1], meta["BLOCK"]))](x, out, x.stride(0), x.shape[1])
    return out.to(x.dtype)
"""


def adds_up(sizes=(512, 1024), options=', reset_to_zero=["out_ptr"]', first_line="pass"):
    return ADDS_UP.format(sizes=sizes, options=options, first_line=first_line)


def autotuned_linear(*configs, edits=()):
    listed = ", ".join(f"triton.Config(dict(BLOCK_M={m}, BLOCK_N={n}, BLOCK_K={k}))" for m, n, k in configs)
    tuning = {"@triton.jit": f'@triton.autotune([{listed}], key=["K"])\n@triton.jit', LINEAR_TILES: "{}"}
    return edited("linear", tuning | dict(edits))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def verdict_on(request, tmp_path):
    def verdict(op, source, search=True):
        (tmp_path / f"{op}.py").write_text(source, encoding="utf-8")
        return next(check([op], str(tmp_path), Settings(request.param, seed=1, verbose=True), search))

    return verdict


def test_of_any_two_blocks_each_is_the_larger_once():
    names = ["M", "N", "K"]
    larger = {
        (a, b) for each in unequal_tilings(names) for a in names for b in names if each.blocks[a] > each.blocks[b]
    }
    assert larger == {(a, b) for a in names for b in names if a != b}


def test_every_answer_that_takes_tiles_has_a_large_case():
    tiled = [file.stem for file in EXAMPLES.glob("*.py") if "tiles(" in file.read_text(encoding="utf-8")]
    assert len(tiled) > 30 and [op for op in tiled if not any(case.large for case in TABLE[op].cases)] == []


@pytest.mark.parametrize(
    ("op", "edits", "mistake", "words"),
    [
        ("linear", {STEP: "range(0, K, BLOCK_N)"}, "one block size for another", "BLOCK_M=128, BLOCK_N=64, BLOCK_K=32"),
        ("linear", {STEP: "range(0, K, 16)"}, "block size assumed", "BLOCK_K=128"),
        ("attention", {"+ 1) * BLOCK_M": "+ 1) * BLOCK_N"}, "one block size for another", "causal"),
        ("row_sum", {"range(0, width, BLOCK)": "range(0, width, 16)"}, "block size assumed", "BLOCK=1024"),
        ("gelu", {"tl.arange(0, BLOCK)": "tl.arange(0, 16)"}, "block size assumed", "never written"),
    ],
)
def test_a_wrong_block_size_fails_and_is_named(verdict_on, op, edits, mistake, words):
    verdict = verdict_on(op, edited(op, edits))
    assert (verdict.status, verdict.mistake) == ("FAIL", mistake) and words in verdict.message, verdict.message


def test_a_block_of_the_students_own_is_spanned_too(verdict_on):
    first_block = {"range(0, width, BLOCK)": "range(0, 1)", "**tiles(x, BLOCK=(width, 4096))": "BLOCK=8192"}
    verdict = verdict_on("argmax", edited("argmax", first_block))
    assert (verdict.status, verdict.mistake) == ("FAIL", "row wider than BLOCK"), verdict.message


@pytest.mark.parametrize(
    "slip",
    [
        {"program // (BAND * columns)": "program // (BAND * rows)"},
        {"(BAND * columns) * BAND": "(BAND * columns)"},
        {"rows - first_row)": "rows)"},
    ],
    ids=["band of a program", "first row", "last band"],
)
def test_a_slip_in_grouped_order_fails(verdict_on, slip):
    verdict = verdict_on("gemm_nt", edited("gemm_nt", slip), search=False)
    assert verdict.status == "FAIL" and verdict.case, verdict.message


def test_a_persistent_grid_with_no_loop_fails(verdict_on):
    verdict = verdict_on("rms_norm", edited("rms_norm", {"[(len(rows),)]": "[(min(len(rows), 132),)]"}))
    assert (verdict.status, verdict.case, verdict.mistake) == ("FAIL", "'many rows' in bfloat16", None), verdict.message


def test_a_kernel_may_refuse_tiles_that_its_launcher_never_chooses(verdict_on):
    square = "    tl.static_assert(BLOCK_M == BLOCK_N)\n    matrix ="
    source = edited("transpose", {"    matrix =": square, "(1).to(tl.int64) * BLOCK_N": "(1).to(tl.int64) * BLOCK_M"})
    verdict = verdict_on("transpose", source)
    assert verdict.status == "PASS" and "Skipped the case 'ragged'" in verdict.details[0], verdict.message
    assert verdict_on("transpose", source.replace("BLOCK_N=(N, 64)", "BLOCK_N=(N, 32)")).status == "FAIL"


def test_small_blocks_are_not_made_to_crawl_through_a_large_case(verdict_on):
    verdict = verdict_on("argmax", edited("argmax", {"**tiles(x, BLOCK=(width, 4096))": "BLOCK=32"}))
    assert verdict.status == "PASS" and "too long to interpret" in verdict.details[0], verdict.message


def test_a_kernel_that_is_wrong_only_in_a_later_config_fails(verdict_on):
    source = autotuned_linear((64, 64, 64), (128, 64, 64), (64, 64, 32), edits={STEP: "range(0, K, BLOCK_N)"})
    verdict = verdict_on("linear", source)
    assert (verdict.status, verdict.mistake) == ("FAIL", "wrong in one config"), verdict.message
    assert "BLOCK_M=64, BLOCK_N=64, BLOCK_K=32" in verdict.message


def test_a_later_config_must_compile(verdict_on):
    verdict = verdict_on(
        "row_sum", adds_up(first_line="if BLOCK == 1024:\n        width += PLAIN_GLOBAL") + "PLAIN_GLOBAL = 0\n"
    )
    assert (verdict.status, verdict.mistake) == ("FAIL", "does not compile"), verdict.message
    assert "in the config BLOCK=1024" in verdict.message


def test_adding_up_under_autotune_needs_a_reset(verdict_on):
    verdict = verdict_on("row_sum", adds_up(options=""))
    assert (verdict.status, verdict.mistake) == ("FAIL", "autotune without a reset"), verdict.message


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"options": ', restore_value=["out_ptr"]'},
        {"options": ', reset_to_zero=["out_ptr"], cache_results=True'},
        {"options": "", "sizes": [512]},  # a single config is never timed
        {"sizes": (512, 2048), "first_line": "tl.static_assert(BLOCK <= 1024)"},
        {
            "sizes": (512, 100, 1024),
            "options": ', reset_to_zero=["out_ptr"], '
            'prune_configs_by={"early_config_prune": lambda c, *_, **__: c[::2]}',
        },
    ],
    ids=["reset", "restored", "cached", "one config", "a refused config", "a pruned config"],
)
def test_a_right_autotuned_kernel_passes(verdict_on, changes):
    verdict = verdict_on("row_sum", adds_up(**changes))
    assert verdict.status == "PASS", verdict.message


@pytest.mark.parametrize("guard", ["{}", "tl.maximum({}, 0.0)"])
def test_a_variance_that_cancels_fails_and_says_why(verdict_on, guard):
    variance = guard.format("tl.sum(x * x) / width - (tl.sum(x) / width) * (tl.sum(x) / width)")
    source = edited("layer_norm", {"tl.sum(centred * centred) / width": variance})
    verdict = verdict_on("layer_norm", source, search=False)
    assert (verdict.status, verdict.mistake) == ("FAIL", "variance by cancellation"), verdict.message
