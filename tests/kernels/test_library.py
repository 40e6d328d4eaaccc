"""The backend `library`, against the reference on every op's cases."""

import pytest
import torch

from hw_course.bench.ops import pytorchs
from hw_course.cases import TABLE
from hw_course.cases.judge import bound, changed_inputs, copies, is_right, outputs_of
from hw_kernels.backends import PACKAGE, op_files
from scratch_reference import OPS, all_parts

CPU, GPU = torch.device("cpu"), torch.device("cuda")
OWN_OPS = op_files(PACKAGE / "library").keys()
WITH_FUSIONS = [op for op in OPS if OWN_OPS & {op, *all_parts(op)}]


def wrong_cases(op, dtype, device):
    entry, function, wrong = TABLE[op], bound(op, "library"), []
    for case in entry.cases:
        if case.benchmark_only or (case.model_sized and (device == CPU or dtype != torch.bfloat16)):
            continue
        arguments = entry.arguments(case, dtype, device)
        before, tolerance = copies(arguments), entry.tolerance(case, dtype)
        outputs = outputs_of(entry, function(*arguments), arguments)
        if changed_inputs(entry, arguments, before) or not is_right(entry, outputs, before, tolerance):
            wrong.append(case.name)
    return wrong


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["fp32", "bf16"])
@pytest.mark.parametrize("op", WITH_FUSIONS)
def test_on_the_cpu(op, dtype):
    assert not wrong_cases(op, dtype, CPU)


@pytest.mark.parametrize("op", [op for op in WITH_FUSIONS if op != "packed_attention"])
def test_no_op_reads_a_tensor_on_the_host(op):
    """A tensor on the meta device has a shape and no values, so any such read raises an error.

    `packed_attention` runs as its parts, one sequence at a time, and no decode step calls it.
    """
    arguments = TABLE[op].arguments(TABLE[op].ragged_case, torch.bfloat16, CPU)
    bound(op, "library")(*(x.to("meta") if isinstance(x, torch.Tensor) else x for x in arguments))


def test_softmax_of_a_wholly_masked_row_is_zeros():
    assert bound("softmax", "library")(torch.full((1, 5), -torch.inf)).tolist() == [[0] * 5]


@pytest.mark.parametrize("op", ["softmax", "topk", "mlp", "transpose"])
def test_the_peer_of_an_op_benchmark_does_the_same_work(op):
    entry, case = TABLE[op], TABLE[op].ragged_case
    arguments = entry.arguments(case, torch.float32, CPU)
    outputs = outputs_of(entry, pytorchs(op)(*arguments), arguments)
    assert is_right(entry, outputs, arguments, entry.tolerance(case, torch.float32))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["fp32", "bf16"])
@pytest.mark.parametrize("op", WITH_FUSIONS)
def test_on_the_gpu(op, dtype):
    assert not wrong_cases(op, dtype, GPU)


@pytest.mark.gpu
@pytest.mark.parametrize("op", ["decode_attention", "grouped_linear"])
def test_the_path_for_older_cards(op, monkeypatch):
    monkeypatch.setattr(f"hw_kernels.library.{op}.generation", lambda x: 7)
    assert not wrong_cases(op, torch.bfloat16, GPU)
