"""Every kernel compiles, at the models' sizes, for cards that are not here."""

import pytest
import torch
from triton import knobs

from hw_course.cases import TABLE
from hw_course.cases.judge import bound
from hw_course.cases.table import Case
from hw_kernels.backends import PACKAGE, op_files
from hw_kernels.cards import H100, RTX_4090, RTX_5090, T4
from hw_kernels.cpu.compiler import compiling_for
from hw_kernels.tuned.common import experts, sorted_experts, tables
from hw_kernels.tuned.common.matmul_fp8_large import large_fp8
from hw_kernels.tuned.common.mla_pages import mla_pages
from hw_llm_decode.generate import load_language_model
from hw_llm_decode.published import PUBLISHED
from hw_llm_decode.session import GRAPH_CAPACITY

KERNELS = [(backend, op) for backend in ("example", "tuned") for op in sorted(op_files(PACKAGE / backend))]
TARGETS = [
    pytest.param(H100, torch.bfloat16, id="sm_90-bf16"),
    pytest.param(H100, torch.float32, id="sm_90-fp32", marks=pytest.mark.slow),
    pytest.param(RTX_4090, torch.bfloat16, id="sm_89-bf16", marks=pytest.mark.slow),
    pytest.param(RTX_4090, torch.float32, id="sm_89-fp32", marks=pytest.mark.slow),
    pytest.param(RTX_5090, torch.bfloat16, id="sm_120-bf16", marks=pytest.mark.slow),
]


@pytest.fixture(scope="module", autouse=True)
def oldest_card_first():
    """Triton 3.6 picks its fp8 instructions once in a process, for the first card that needs any."""
    entry = TABLE["cast_back"]
    with knobs.compilation.scope(), compiling_for(RTX_4090):
        knobs.compilation.always_compile = True
        bound(entry.op, "example")(*entry.blank_arguments(entry.cases[0], torch.bfloat16))


@pytest.mark.parametrize(("card", "dtype"), TARGETS)
@pytest.mark.parametrize(("backend", "op"), KERNELS)
def test_compiles_within_shared_memory(backend, op, card, dtype):
    entry = TABLE[op]
    for case in entry.cases:
        if case.model_sized:
            with compiling_for(card) as kernels:
                bound(op, backend)(*entry.blank_arguments(case, dtype))
            assert kernels
            assert max(kernel.metadata.shared for kernel in kernels) <= card.shared_memory, case.name


def test_the_warp_specialised_product_compiles():
    """Its callers choose it only for tensors on a GPU, so the test above does not reach it."""
    entry = TABLE["fp8_grouped_linear"]
    x, x_scales, weight, scales, *groups, dtype = entry.blank_arguments(entry.cases[-1], torch.bfloat16)
    with compiling_for(H100) as kernels:
        large_fp8(x, x_scales, weight, scales, torch.empty(len(x), weight.shape[1], dtype=dtype), tuple(groups))
    assert 0 < kernels[0].metadata.shared <= H100.shared_memory


@pytest.mark.parametrize("appended", [0, 1])
def test_mla_for_many_sequences_compiles(appended):
    """It too is chosen only for tensors on a GPU."""
    entry = TABLE["mla_decode"]
    case = Case("", lengths=[500] * 64, heads=16, widths=(512, 64), page=64)
    *arguments, _ = entry.blank_arguments(case, torch.bfloat16)
    with compiling_for(H100) as kernels:
        mla_pages(*arguments, appended)
    assert 0 < kernels[0].metadata.shared <= H100.shared_memory


@pytest.mark.parametrize(("module", "tokens"), [(experts, 8), (experts, 100), (sorted_experts, 300)])
def test_the_experts_counters_compile(module, tokens, monkeypatch):
    """Only tensors on a GPU get the counters."""
    monkeypatch.setattr(module, "new_progress", lambda x, count: x.new_empty(count, dtype=torch.int64))
    entry = TABLE["moe"]
    x, *others = entry.blank_arguments(next(case for case in entry.cases if case.model_sized), torch.bfloat16)
    with compiling_for(H100) as kernels:
        bound("moe", "tuned")(x.new_empty(tokens, x.shape[1]), *others)
    first, second = (kernel.asm["ptx"] for kernel in kernels[-3:-1])
    assert "release.add" in first
    assert "acquire" in second


@pytest.mark.parametrize("card", [H100, RTX_4090, RTX_5090], ids=lambda card: card.name)
def test_a_few_short_rows_compile(card):
    """No case of a model's size has so few and so short rows."""
    arguments = TABLE["norm_linear"].blank_arguments(Case("", M=16, N=2048, K=1024), torch.bfloat16)
    with compiling_for(card) as kernels:
        bound("norm_linear", "tuned")(*arguments)
    assert [kernel.name for kernel in kernels] == ["matmul_short_kernel"]
    assert kernels[0].metadata.shared <= card.shared_memory


@pytest.mark.parametrize(("rows", "K"), [(64, 64), (512, 64), (4096, 64), (64, 1280), *tables.MATVEC_TILES])
def test_every_tile_for_one_token_holds_a_gate_and_an_up(rows, K):
    """The interpreter has larger tiles, so only the compiler shows a tile that is too small."""
    x, weight = (torch.empty(length, K, dtype=torch.bfloat16) for length in (1, rows))
    with compiling_for(H100) as kernels:
        bound("linear_swiglu", "tuned")(x, weight)
    assert [kernel.name for kernel in kernels] == ["matvec_kernel"]


@pytest.mark.parametrize("card", [H100, RTX_4090, T4], ids=lambda card: card.name)
def test_the_experts_of_a_large_decode_batch_compile(card):
    """Only a card with room for the router's tile uses it."""
    entry = TABLE["moe"]
    x, *others = entry.blank_arguments(entry.cases[-1], card.half)
    with compiling_for(card) as kernels:
        bound("moe", "tuned")(x.new_empty(200, x.shape[1]), *others)
    assert (kernels[0].name == "router_tile_kernel") == (card is not T4)
    assert max(kernel.metadata.shared for kernel in kernels) <= card.shared_memory


@pytest.mark.parametrize("name", ["granite", "deepseek-v2-lite"])
def test_a_new_prompt_length_compiles_nothing_new(name, monkeypatch):
    """A shorter prompt has its own few tiles, for products with few rows."""
    two_layers = {"num_hidden_layers": 2, "vocab_size": 512, "moe_intermediate_size": 128, "intermediate_size": 512}
    monkeypatch.setitem(PUBLISHED, name, PUBLISHED[name]._replace(config=PUBLISHED[name].config | two_layers))
    model = load_language_model(name, "tuned", "cpu", "bf16", random_weights=True)
    with model.session(1) as session:
        session.cache.fit({0: 1}, least=GRAPH_CAPACITY)

    def kernels_for(length):
        with compiling_for(H100) as kernels, model.begin([[1] * length]) as session:
            session.step()
        return set(kernels)

    first = kernels_for(512)
    for length in (513, 777, 2049, GRAPH_CAPACITY - 1):
        assert {kernel.name for kernel in kernels_for(length) - first} == set(), length
