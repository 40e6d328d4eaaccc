"""Every kernel against the reference in fp64, on the table of cases."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch

from hw_course.cases import TABLE
from hw_course.cases.judge import bound, copies, misfit, outputs_of, where_wrong
from hw_kernels.backends import PACKAGE, op_files
from hw_kernels.cards import INTERPRETER, assume, installed_card
from hw_kernels.launch import small_tiles
from scratch_reference import OPS, all_parts

CPU, GPU = torch.device("cpu"), torch.device("cuda")
KERNELS = [(backend, op) for backend in ("example", "tuned") for op in sorted(op_files(PACKAGE / backend))]
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["fp32", "bf16"])


def assert_right(backend, op, case, dtype, device):
    entry = TABLE[op]
    arguments = entry.arguments(case, dtype, device)
    before = copies(arguments)
    outputs = outputs_of(entry, bound(op, backend)(*arguments), arguments)

    assert misfit(entry, outputs, before) is None, case.name
    wrong = where_wrong(entry, outputs, before, entry.tolerance(case, dtype))
    assert [int(x.sum()) for x in wrong] == [0] * len(wrong), case.name


def small_cases(op):
    return [case for case in TABLE[op].cases if case.small]


def test_every_op_has_cases_and_every_part_has_an_example():
    assert TABLE.keys() == OPS.keys()
    assert {op for op in OPS if not all_parts(op)} <= op_files(PACKAGE / "example").keys()


@DTYPES
@pytest.mark.parametrize("op", OPS)
def test_the_reference_is_within_its_own_tolerance(op, dtype):
    for case in small_cases(op):
        assert_right("torch", op, case, dtype, CPU)


@DTYPES
@pytest.mark.parametrize("tiles", [small_tiles, nullcontext], ids=["small tiles", "large tiles"])
@pytest.mark.parametrize(("backend", "op"), KERNELS)
def test_interpreted(backend, op, tiles, dtype):
    with tiles():
        for case in small_cases(op):
            assert_right(backend, op, case, dtype, CPU)


@pytest.mark.parametrize(
    "op",
    [
        *("linear", "linear_gelu", "linear_swiglu", "fp8_linear", "attention"),
        *("linear_backward", "attention_with_lse", "attention_backward", "linear_cross_entropy"),
    ],
)
def test_descriptor_kernels_interpreted(op):
    with assume(replace(INTERPRETER, tma=True)), small_tiles():
        for case in small_cases(op):
            assert_right("tuned", op, case, torch.bfloat16, CPU)


@pytest.mark.parametrize(("backend", "op"), KERNELS)
def test_a_strided_last_axis_gives_the_same_result_or_is_refused(backend, op):
    entry, case = TABLE[op], TABLE[op].cases[1]
    arguments = list(entry.arguments(case, torch.float32, CPU))
    before = copies(tuple(arguments))
    arguments[0] = torch.stack([arguments[0]] * 2, dim=-1)[..., 0]
    try:
        outputs = outputs_of(entry, bound(op, backend)(*arguments), arguments)
    except ValueError as refusal:
        assert "contiguous last axis" in str(refusal)
    else:
        assert not any(x.any() for x in where_wrong(entry, outputs, before, entry.tolerance(case, torch.float32)))


@pytest.mark.parametrize("backend", ["torch", "example"])
def test_softmax_of_a_wholly_masked_row_is_zeros(backend):
    assert bound("softmax", backend)(torch.full((1, 5), -torch.inf)).tolist() == [[0] * 5]


@pytest.mark.gpu
@pytest.mark.parametrize(("backend", "op"), KERNELS)
def test_on_the_gpu(backend, op):
    for case in TABLE[op].cases:
        assert_right(backend, op, case, torch.bfloat16, GPU)
    assert_right(backend, op, TABLE[op].cases[2], torch.float32, GPU)


@pytest.mark.gpu
@pytest.mark.parametrize("op", [op for backend, op in KERNELS if backend == "tuned"])
def test_the_portable_path_on_the_gpu(op):
    with assume(installed_card(GPU).portable()):
        for case in TABLE[op].cases:
            if case.model_sized and not case.benchmark_only:
                assert_right("tuned", op, case, torch.bfloat16, GPU)


@pytest.mark.parametrize("top_p", [1e-60, 0.9, 1.0])
def test_sampling_ends_and_stays_inside_a_row_that_is_not_finite(top_p):
    nan, inf = torch.nan, torch.inf
    logits = torch.tensor([[0, 2, 1], [nan, 1, 2], [nan] * 3, [1, inf, 2], [-inf] * 3, [-3e38, 3e38, -inf]])
    tokens = bound("sample_top_p", "example")(logits, torch.full((6,), 0.5), 1e-20, top_p).tolist()
    assert (tokens[0], tokens[-1]) == (1, 1) and set(tokens) <= {0, 1, 2}
