"""The fp8 references against the format's definition and another library, and the tools that judge fp8."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import Fp8Quantize
from triton.runtime.interpreter import InterpreterBuilder

from hw_course.cases import TABLE, Case
from hw_course.cases.judge import bound, reference_outputs, wrong_elements
from hw_course.compare.probe import error_and_limit
from hw_kernels.cards import H100, RTX_4090, assume
from hw_kernels.cpu import dispatch, numerics
from hw_kernels.cpu.compiler import compiler_for, compiling_for
from hw_kernels.errors import UnavailableError
from hw_kernels.example.cast_per_token import cast_per_token
from scratch_reference import fp8

CPU = torch.device("cpu")

# e4m3 by its definition, in the order of its bits: a bias of 7, subnormals at exponent 0, and the last code is NaN.
E4M3 = [(m / 8) * 2**-6 if e == 0 else (1 + m / 8) * 2 ** (e - 7) for e in range(16) for m in range(8)][:-1]


def bits(values):
    return values.view(torch.uint8).tolist()


def from_bits(codes):
    return torch.tensor(codes, dtype=torch.uint8).view(fp8.FP8)


def nearest_code(number):
    code = min(range(len(E4M3)), key=lambda code: (abs(E4M3[code] - abs(float(number))), code % 2))
    return code + 0x80 * (math.copysign(1, number) < 0)


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_every_code_casts_back_to_its_number():
    assert (E4M3[1], E4M3[8], E4M3[-1]) == (2**-9, 2**-6, 448)
    numbers = fp8.cast_back(from_bits([list(range(127))]), torch.tensor([[0.5]]), 1, 128, torch.float32)
    assert numbers.tolist() == [[number / 2 for number in E4M3]]


@pytest.mark.parametrize("backend", ["torch", "example"])
def test_a_group_worked_out_on_paper(backend):
    """The stretch is 128. Then 17 and 19 are ties, and go to 16 and 20; 2⁻¹⁰ is one too, and goes to 0."""
    x = torch.tensor([[-448, 128, 17, 19, 17.001, 2**-9, 2**-10, 0], [0] * 8]) / 128
    values, scales = bound("cast_per_token", backend)(x)
    assert values.float().tolist() == [[-448, 128, 16, 20, 18, 2**-9, 0, 0], [0] * 8]
    assert scales.tolist() == [[1 / 128], [float(np.float32(1e-4) / np.float32(448))]]


@pytest.mark.parametrize("round_scale", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(1, 16), (32, 1), (32, 32)])
def test_the_reference_cast_against_one_element_at_a_time(rows, columns, round_scale):
    x = random(35, 37) ** 5
    values, scales = fp8.cast_per_block(x, rows, columns, round_scale)
    for i, j in np.ndindex(*scales.shape):
        block = np.s_[i * rows : (i + 1) * rows, j * columns : (j + 1) * columns]
        top = max(np.abs(x[block].numpy()).max(), np.float32(1e-4))
        scale, stretch = top / np.float32(448), np.float32(448) / top
        if round_scale:
            scale = np.float32(2 ** math.ceil(math.log2(scale)))
            stretch = 1 / scale
        assert scales[i, j].item() == scale
        assert bits(values[block]) == [[nearest_code(each * stretch) for each in row] for row in x[block].numpy()]


def test_the_reference_cast_against_transformers():
    """Its order of arithmetic is its own, so the last bit of a scale may differ."""
    weight, quantizer = random(256, 384), SimpleNamespace(quantization_config=FineGrainedFP8Config())
    theirs = Fp8Quantize(quantizer).convert({"up.weight": [weight]})
    values, scales = fp8.cast_per_block(weight)
    assert torch.allclose(scales, theirs["up.weight_scale_inv"], rtol=1e-6, atol=0)
    assert not wrong_elements(values, theirs["up.weight"], tolerance=1e-6).any()


def test_the_reference_product_against_a_sum_of_scaled_steps():
    arguments = TABLE["fp8_linear"].arguments(Case("any", M=3, N=150, K=300, rows=64), torch.float64, CPU)
    x, x_scales, weight, weight_scales = (each.double() for each in arguments[:4])
    steps = zip(x.split(128, dim=1), x_scales.T, weight.split(128, dim=1), weight_scales.T, strict=True)
    wanted = sum(a @ b.T * torch.outer(a_scale, b_scale[torch.arange(150) // 64]) for a, a_scale, b, b_scale in steps)
    assert torch.allclose(fp8.fp8_linear(*arguments), wanted, atol=1e-5)


def test_bit_for_bit_means_the_sign_of_zero_too():
    actual, exact = from_bits([0x00, 0x31, 0x7F, 0x7F]), from_bits([0x80, 0x30, 0x7E, 0xFF])
    assert wrong_elements(actual, exact, tolerance=0).tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("count", "code", "wrong"), [(5, 0x7D, 0), (50, 0x7D, 50), (1, 0x7C, 1), (1, 0x7F, 1), (1, 0xFE, 1)]
)
def test_an_inexact_cast_may_be_one_step_off_in_a_few_places(count, code, wrong):
    actual, exact = from_bits([code] * count + [0x7E] * (4000 - count)), from_bits([0x7E] * 4000)
    assert wrong_elements(actual, exact, tolerance=2e-5).sum() == wrong


@pytest.mark.parametrize(("op", "noticed"), [("cast_per_token", True), ("swiglu_cast", False)])
def test_a_comparison_minds_one_step_only_in_an_exact_cast(op, noticed):
    entry = TABLE[op]
    arguments = entry.arguments(entry.cases[0], torch.bfloat16, CPU)
    outputs = reference_outputs(entry, arguments)
    error, limit = error_and_limit(entry, outputs, arguments)
    assert error < limit
    outputs[0].view(torch.uint8)[0, 0] ^= 1
    error, limit = error_and_limit(entry, outputs, arguments)
    assert (error > limit) == noticed


def test_casts_survive_a_card_that_cuts_to_fp16_first(monkeypatch):
    def through_fp16(builder, block, dtype, *rounding):
        return numerics.encode((block.data.view(np.int32) & ~0x1FFF).view(np.float32), dtype.scalar)

    monkeypatch.setattr(InterpreterBuilder, "create_fp_to_fp", through_fp16)
    x = random(64, 256)
    assert bits(cast_per_token(x)[0]) == bits(fp8.cast_per_token(x)[0])


def test_hopper_rounds_straight_from_fp32():
    with compiling_for(H100) as kernels:
        cast_per_token(random(64, 256))
    assert "cvt.rn.satfinite.e4m3x2.f32" in kernels[0].asm["ptx"]


def test_a_card_without_fp8_gets_one_line(monkeypatch):
    ampere = replace(RTX_4090, name="RTX 3090", capability=86)
    monkeypatch.setattr(dispatch, "compile_and_run", compiler_for(ampere, []))
    with (
        assume(ampere),
        dispatch.launching_with(dispatch.on_gpu),
        pytest.raises(UnavailableError, match="3090 is sm_86"),
    ):
        cast_per_token(random(64, 256))
