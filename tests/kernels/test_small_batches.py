"""The kernels that `tuned` chooses only for some sizes of a decode batch, on random shapes, against the reference."""

from contextlib import nullcontext
from functools import partial
from random import Random

import pytest
import torch
from test_ops import CPU, GPU, assert_right

from hw_course.cases.judge import bound
from hw_course.cases.table import Case
from hw_kernels.cards import assume, card_of
from hw_kernels.cpu.bounds import BoundsCheck
from hw_kernels.cpu.dispatch import launching_with
from hw_kernels.launch import small_tiles
from hw_kernels.tuned.common import tables
from scratch_reference.moe import Routing

DEVICES = pytest.mark.parametrize("device", [CPU, pytest.param(GPU, marks=pytest.mark.gpu)], ids=str)


@DEVICES
@pytest.mark.parametrize("batch", [17, 33, 65])
def test_many_sequences_of_unequal_lengths(batch, device, monkeypatch):
    random, on_gpu = Random(batch), device == GPU
    if not on_gpu:  # the interpreter takes the same path with fewer sequences
        batch //= 8
        monkeypatch.setattr(tables, "FEW_SEQUENCES", 0)
    lengths = [random.choice([0, 1, 63, 64, random.randint(2, 900 if on_gpu else 90)]) for _ in range(batch - 1)]
    sizes = {"lengths": [*lengths, 150], "heads": 16 if on_gpu else 2, "page": 64}
    widths = (512, 64, 128, 128) if on_gpu else (24, 6, 10, 12)
    with nullcontext() if on_gpu else small_tiles():
        assert_right("tuned", "mla_decode", Case("", **sizes, widths=widths[:2]), torch.bfloat16, device)
        assert_right("tuned", "absorbed_mla", Case("", **sizes, widths=widths), torch.bfloat16, device)


@pytest.mark.gpu
@pytest.mark.parametrize(("batch", "heads", "dtype"), [(140, 3, torch.bfloat16), (12, 20, torch.float16)])
def test_deepseeks_pages_with_other_heads(batch, heads, dtype):
    """On an H100 this runs `mla_pages`. The rows past a sequence's length hold NaN."""
    lengths = [0, 1, 63, 64, 65, 127, 128, *Random(batch).sample(range(2000), batch - 7)]
    sizes = {"lengths": lengths, "heads": heads, "page": 64}
    assert_right("tuned", "mla_decode", Case("", **sizes, widths=(512, 64)), dtype, GPU)
    # The tolerance follows the typical output, and a sequence of one or two keys has a far larger output than that.
    sizes["lengths"] = lengths[2:]
    assert_right("tuned", "absorbed_mla", Case("", **sizes, widths=(512, 64, 128, 128)), dtype, GPU)


@pytest.mark.gpu
@pytest.mark.parametrize("tokens", [5, 40, 100, 150, 1500])
def test_an_experts_second_product_waits_for_its_first(tokens):
    """In a graph the two kernels overlap. Every replay has new inputs, so a read that is too early gets old numbers."""
    seeded, routing = torch.Generator(GPU).manual_seed(tokens), Routing(top_k=3, normalize=True, scale=1.0, shared=1)
    shapes = (tokens, 2048), (2048,), (12, 2048), (13, 400, 2048), (13, 2048, 200)
    x, gain, router, gate_up, down = (torch.randn(s, generator=seeded, device=GPU).bfloat16() / 8 for s in shapes)
    layer = partial(bound("moe", "tuned"), x, gain, 1e-6, router, None, routing, gate_up, down)
    layer()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        overlapped = layer()
    for _ in range(20):
        x.normal_(generator=seeded)
        graph.replay()
        with assume(card_of(x).portable()):
            assert torch.equal(overlapped, layer())


@DEVICES
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sorts", [False, True])
def test_more_tokens_than_a_tile_holds(seed, sorts, device, monkeypatch):
    """The shared expert has every token. So without a sort, its programs take several turns."""
    monkeypatch.setattr(tables, "sorts_tokens", lambda *arguments: sorts)
    random, on_gpu = Random(seed), device == GPU
    tokens, width = (random.randint(65, 511), random.choice([200, 1024, 2048])) if on_gpu else (65 + 5 * seed, 21)
    routed = 40 if on_gpu else 5
    routing = Routing(top_k=random.randint(1, 4) if on_gpu else 1, normalize=seed % 2 == 0, shared=1)
    case = Case("", tokens=tokens, width=width, hidden=200 if on_gpu else 7, routed=routed, routing=routing)
    with nullcontext() if on_gpu else small_tiles():
        assert_right("tuned", "moe", case, (torch.bfloat16, torch.float16)[seed // 2], device)


@DEVICES
@pytest.mark.parametrize("op", ["grouped_linear", "grouped_linear_swiglu"])
@pytest.mark.parametrize("idle_experts", [0, 3, 10, 60])
def test_an_experts_last_tile_of_every_height(op, idle_experts, device):
    """Idle experts lower the mean count, and so choose the tile. A halved tile may be transposed, and may prefetch."""
    sizes = {"N": 300, "K": 720} if device == GPU else {"N": 65, "K": 21}
    counts = [1, 32, 33, 64, 65, 129] + [0] * idle_experts
    assert_right("tuned", op, Case("", counts=counts, **sizes), torch.bfloat16, device)


@pytest.mark.gpu
@pytest.mark.parametrize("op", ["moe", "fp8_moe", "int4_moe"])
@pytest.mark.parametrize("tokens", [16, 17, 33, 64, 65, 97, 511, 512])
def test_each_format_on_each_side_of_a_change_of_path(op, tokens):
    case = Case("", tokens=tokens, width=1024, hidden=256, routed=32, routing=Routing(top_k=4, shared=1))
    assert_right("tuned", op, case, torch.bfloat16, GPU)


@DEVICES
@pytest.mark.parametrize(("M", "K"), [(3, 1024), (8, 576), (9, 65), (16, 960)])
def test_a_few_short_rows(M, K, device):
    sizes = {"M": M, "N": 40, "K": K}
    assert_right("tuned", "linear", Case("", **sizes, bias=True, residual=True, scale=0.22), torch.bfloat16, device)
    for magnitude in (1e-3, 1e3):
        assert_right("tuned", "norm_linear", Case("", **sizes, magnitude=magnitude), torch.bfloat16, device)


@DEVICES
@pytest.mark.filterwarnings("ignore:All-NaN slice")
@pytest.mark.parametrize("seed", range(6))
def test_a_token_or_two_find_their_own_experts(seed, device):
    """Pairs of experts have equal logits, so the rule for a tie decides. A NaN must not lead outside the experts."""
    random, seeded = Random(seed), torch.Generator().manual_seed(seed)
    routed = 2 * random.randint(2, 10)
    routing = Routing(top_k=random.choice([1, 3]), normalize=seed % 2 == 0, scale=1.5, shared=seed % 3)
    shapes = (2, 32), (32,), (routed // 2, 32), (routed + routing.shared, 32, 32), (routed + routing.shared, 32, 16)
    x, gain, router, gate_up, down = (torch.randn(shape, generator=seeded).to(device) / 2 for shape in shapes)

    def layer(backend, x):
        return bound("moe", backend)(x, gain, 1e-6, router.repeat(2, 1), None, routing, gate_up, down)

    torch.testing.assert_close(layer("tuned", x), layer("torch", x), rtol=1e-4, atol=1e-4)
    with nullcontext() if device == GPU else launching_with(BoundsCheck()):
        assert layer("tuned", x * torch.nan).isnan().all()
