"""What the stock interpreter gets wrong, and ours must not."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl

from hw_kernels.example.embedding import embedding
from hw_kernels.example.rms_norm import rms_norm
from hw_kernels.example.softmax import softmax
from scratch_reference import OPS


@triton.jit
def square_plus(x_ptr, out_ptr, amount, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets)
    tl.store(out_ptr + offsets, x * x + amount.to(x.dtype))


@triton.jit
def copy(x_ptr, out_ptr, WITH_AND: tl.constexpr):
    offsets = tl.arange(0, 64)
    mask = (offsets >= 0 and offsets < 64) if WITH_AND else None
    tl.store(out_ptr + offsets, tl.load(x_ptr + offsets), mask=mask)


STEP = tl.constexpr(3)


@triton.jit
def count_in_steps(out_ptr):
    tl.store(out_ptr + tl.arange(0, 4), tl.minimum(STEP * tl.arange(0, 4), STEP + tl.arange(0, 4)))


@triton.jit
def mixed_arithmetic(ints_ptr, floats_ptr, start):
    row, column = (start + tl.arange(0, 4))[:, None], tl.arange(0, 8).to(tl.int64)[None, :]
    inside, places = (row - start < 3) & (column <= 6), tl.arange(0, 4)[:, None] * 8 + column
    tl.store(ints_ptr + places, row * 2**29 + column * 2**31, mask=inside)
    tl.store(floats_ptr + places, row.to(tl.float32) * 0.1 - column, mask=inside)


def test_arithmetic_keeps_its_types_once_they_are_cached():
    row, column = torch.arange(3, 6, dtype=torch.int32)[:, None], torch.arange(7)
    for _ in range(2):
        mixed_arithmetic[(1,)](ints := torch.zeros(4, 8, dtype=torch.int64), floats := torch.zeros(4, 8), 3)
        assert torch.equal(ints[:3, :7], row * 2**29 + column * 2**31)  # the first product wraps around in int32
        assert torch.equal(floats[:3, :7], row.float() * 0.1 - column)
        assert not (ints[3].any() or ints[:, 7].any())


def test_a_global_constant_may_come_before_a_block():
    count_in_steps[(1,)](out := torch.empty(4, dtype=torch.int32))
    assert out.tolist() == [0, 3, 5, 6]


def test_bf16_arithmetic_rounds_as_torch_does():
    x = torch.randn(64, generator=torch.Generator().manual_seed(0)).bfloat16()
    out = torch.empty_like(x)
    square_plus[(4,)](x, out, 0.5, BLOCK=16)
    assert torch.equal(out, x * x + 0.5)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_casts_round_to_nearest(dtype):
    x, out = torch.linspace(-3, 3, 64), torch.empty(64, dtype=dtype)
    copy[(1,)](x, out, WITH_AND=False)
    assert torch.equal(out.float(), x.to(dtype).float())


def test_and_between_blocks_is_refused():
    with pytest.raises(TypeError, match="use &"):
        copy[(1,)](torch.ones(64), torch.ones(64), WITH_AND=True)


def test_a_misspelt_launch_keyword_is_refused():
    with pytest.raises(TypeError, match="num_wraps"):
        copy[(1,)](torch.ones(64), torch.ones(64), WITH_AND=False, num_wraps=4)


def test_autotune_needs_no_gpu():
    tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 32)], key=[])(square_plus)
    x, out = torch.arange(64.0), torch.empty(64)
    tuned[lambda meta: (64 // meta["BLOCK"],)](x, out, 1.0)
    assert torch.equal(out, x * x + 1)


def test_threads_do_not_corrupt_each_other():
    inputs = torch.randn(12, 8, 37, generator=torch.Generator().manual_seed(0))
    with ThreadPoolExecutor(4) as pool:
        assert torch.allclose(torch.stack(list(pool.map(softmax, inputs))), inputs.softmax(dim=-1), atol=1e-6)


def test_offsets_past_two_to_the_31():
    """Only the pages that are touched take memory."""
    rows = torch.empty(2**31 + 64, dtype=torch.bfloat16).as_strided((3, 16), (2**30, 1))
    rows.copy_(torch.arange(48.0).view(3, 16))
    gain = torch.ones(16, dtype=torch.bfloat16)
    assert torch.equal(embedding(torch.tensor([2], dtype=torch.int32), rows), rows[2:])
    assert torch.allclose(rms_norm(rows, gain, 1e-5), OPS["rms_norm"](rows, gain, 1e-5), rtol=1e-2)
