"""Every gradient against PyTorch's autograd in fp64, and no gradient lost in silence."""

import shutil

import pytest
import torch
import torch.nn.functional as F

from hw_course.cases import TABLE
from hw_course.cases.judge import bound, copies, wrong_elements
from hw_course.check.course import EXAMPLES, TEMPLATES
from hw_kernels.autograd import differentiable, has_gradients
from hw_kernels.backends import PACKAGE, op_files
from hw_kernels.errors import KernelError, UsageError
from hw_kernels.gradients import RULES
from scratch_reference import OPS

CPU = torch.device("cpu")
DISCRETE = {"argmax", "sample_top_p", "topk", "group_count", "moe_map", "stereo_to_mono"}  # integers in or out


def mean_cross_entropy(x, weight, targets, scale):
    return F.cross_entropy(x @ weight.T * scale, targets)


def gradients(function, op, arguments):
    """The gradients of a random weighted sum of the finite outputs."""
    floats = [x for x in arguments if isinstance(x, torch.Tensor) and x.is_floating_point()]
    inputs = [x.requires_grad_() for x in (floats[:1] if op == "rope" else floats)]
    result, generator = function(*arguments), torch.Generator().manual_seed(0)
    outputs = [y for y in (result if isinstance(result, tuple) else [result]) if y.requires_grad]
    dys = [torch.randn(y.shape, generator=generator).to(y.dtype) for y in outputs]
    return torch.autograd.grad(outputs, inputs, dys, materialize_grads=True)


def assert_autograds(op, kernels, case, dtype, tolerance):
    arguments = TABLE[op].arguments(case, dtype, CPU)
    oracle = mean_cross_entropy if op == "linear_cross_entropy" else bound(op)
    exact = gradients(oracle, op, copies(arguments, torch.float64))
    for ours, wanted in zip(gradients(differentiable(op, kernels), op, arguments), exact, strict=True):
        assert not wrong_elements(ours, wanted, tolerance).any(), case.name


@pytest.mark.parametrize("op", RULES)
def test_the_backward_references_are_autograds(op):
    for case in TABLE[op].small_cases:
        if "out_dtype" not in case.sizes:  # such a result is rounded to fp32
            assert_autograds(op, "torch", case, torch.float64, 1e-6)


@pytest.mark.parametrize("kernels", ["example", "tuned"])
@pytest.mark.parametrize("op", RULES)
def test_the_kernels_gradients_are_autograds(op, kernels):
    for case in TABLE[op].small_cases:
        if case.ragged or case.strided:
            assert_autograds(op, kernels, case, torch.float32, 1e-4)


@pytest.mark.parametrize("op", [op for op in OPS if has_gradients(op) and op not in {*RULES, *DISCRETE}])
def test_any_other_op_gets_its_gradients_from_the_reference(op):
    arguments = TABLE[op].arguments(TABLE[op].cases[0], torch.float32, CPU)
    exact = gradients(bound(op), op, copies(arguments))
    ours = gradients(differentiable(op, "example"), op, arguments)
    torch.testing.assert_close(ours, exact, rtol=1e-4, atol=1e-4, equal_nan=True)


@pytest.mark.parametrize("backend", ["example", "tuned"])
def test_a_bare_kernel_refuses_a_tensor_that_needs_a_gradient(backend):
    for op in op_files(PACKAGE / backend).keys() - DISCRETE:
        arguments = TABLE[op].arguments(TABLE[op].cases[0], torch.float32, CPU)
        for x in arguments:
            if isinstance(x, torch.Tensor) and x.is_floating_point():
                x.requires_grad_()
        with pytest.raises(ValueError, match="would lose its input's gradient"):
            bound(op, backend)(*arguments)


def test_a_missing_backward_kernel_is_the_references_and_is_listed(tmp_path, capsys):
    shutil.copy(EXAMPLES / "swiglu.py", tmp_path)
    shutil.copy(TEMPLATES / "swiglu_backward.py", tmp_path)
    assert_autograds("swiglu", str(tmp_path), TABLE["swiglu"].ragged_case, torch.float32, 1e-4)
    assert f"TODO, and so not run from {tmp_path}: swiglu_backward" in capsys.readouterr().err


def test_a_gradient_that_no_rule_gives_is_an_error():
    x, cos, sin, _ = TABLE["rope"].arguments(TABLE["rope"].cases[0], torch.float32, CPU)
    with pytest.raises(UsageError, match="no gradient for `sin`"):
        differentiable("rope", "example")(x, cos, sin=sin.requires_grad_()).sum().backward()


def test_a_gradient_of_none_is_an_error(tmp_path):
    (tmp_path / "linear_backward.py").write_text("def linear_backward(dy, x, weight, scale):\n    return x, None\n")
    x = torch.ones(2, 2, requires_grad=True)
    with pytest.raises(KernelError, match="returns None as the gradient of `weight`"):
        differentiable("linear", str(tmp_path))(x, x).sum().backward()


def test_the_gradient_of_a_gradient_is_an_error():
    x = torch.ones(2, 2, requires_grad=True)
    with pytest.raises(UsageError, match="create_graph"):
        torch.autograd.grad(differentiable("swiglu", "torch")(x).sum(), x, create_graph=True)


@pytest.mark.parametrize("target", [-100, 2])
def test_a_target_outside_the_vocabulary_is_an_error(target):
    with pytest.raises(RuntimeError, match="outside the vocabulary"):
        differentiable("linear_cross_entropy", "torch")(torch.eye(2), torch.eye(2), torch.tensor([0, target]))


def test_a_result_that_is_a_view_can_be_changed_in_place():
    x = torch.ones(2, 2, requires_grad=True)
    differentiable("linear", "tuned")(x, torch.eye(2)).mul_(3).sum().backward()
    assert x.grad.tolist() == [[3, 3], [3, 3]]


@pytest.mark.parametrize(("op", "reason"), [("paged_attention", "has no gradient"), ("rmsnorm", "mean 'rms_norm'")])
def test_an_op_without_gradients_is_refused(op, reason):
    with pytest.raises(UsageError, match=reason):
        differentiable(op, "example")


def test_adamw_is_pytorchs():
    weight = torch.randn(50, dtype=torch.float64)
    ours, optimiser = (weight.clone(), weight * 0, weight * 0), torch.optim.AdamW([weight], lr=0.1)
    for step in (1, 2, 3):
        weight.grad = torch.randn_like(weight)
        optimiser.step()
        ours = OPS["adamw"](ours[0], weight.grad, *ours[1:], step, 0.1)
    torch.testing.assert_close(ours[0], weight)
