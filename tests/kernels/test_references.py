"""The production and workshop ops' references, against PyTorch's own functions and values worked out on paper."""

import math

import pytest
import torch
import torch.nn.functional as F

from hw_course.cases.judge import bound
from scratch_reference import OPS

INF, NAN = math.inf, math.nan
CPU = torch.device("cpu")
BOTH = pytest.mark.parametrize("backend", ["torch", "example"])
SPARSE = pytest.mark.parametrize("backend", ["torch", "example", "tuned"])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def ints(values):
    return torch.tensor(values, dtype=torch.int32)


@BOTH
def test_transpose_moves_the_elements(backend):
    x = torch.arange(12.0).view(2, 2, 3)
    out = bound("transpose", backend)(x)
    assert out.flatten().tolist() == [0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11]
    assert out.shape == (2, 3, 2) and out.is_contiguous()


@BOTH
def test_the_transpose_of_one_row_is_no_view(backend):
    x = torch.ones(1, 3)
    assert bound("transpose", backend)(x).data_ptr() != x.data_ptr()


@BOTH
def test_topk_is_torchs_where_nothing_ties(backend):
    scores = torch.randn(9, 70)
    assert torch.equal(bound("topk", backend)(scores, 6), scores.topk(6).indices)


@BOTH
def test_topk_prefers_the_lower_index_and_repeats_none(backend):
    scores = torch.tensor([[2, 7, 7, 1], [-INF, 5, -INF, -INF], [0.0, -0.0, 0.0, 0.0], [1, NAN, 2, NAN]])
    assert bound("topk", backend)(scores, 3).tolist() == [[1, 2, 0], [1, 0, 2], [0, 1, 2], [1, 3, 2]]


@BOTH
def test_topk_refuses_to_choose_more_than_there_are(backend):
    with pytest.raises(ValueError, match="4 of 3"):
        bound("topk", backend)(torch.zeros(1, 3), 4)


@BOTH
def test_group_count_is_a_bincount_of_what_is_not_negative(backend):
    experts = torch.randint(-3, 11, (50, 4))
    assert bound("group_count", backend)(experts, 13).tolist() == experts[experts >= 0].bincount(minlength=13).tolist()


@BOTH
def test_weights_are_summed_from_1e_minus_20_in_slot_order(backend):
    """In fp32, 2²⁴ + 1 is 2²⁴, but 1 + 1 + 2²⁴ is exact."""
    weights = torch.tensor([[1, 1, 2], [0, 0, 0], [2**24, 1, 1], [1, 1, 2**24]], dtype=torch.float32)
    denominator, shares = bound("normalize_weights", backend)(weights)
    assert torch.equal(denominator, torch.tensor([4, 1e-20, 2**24, 2**24 + 2]))
    assert shares[:2].tolist() == [[0.25, 0.25, 0.5], [0, 0, 0]]


@BOTH
def test_gemm_keeps_an_fp32_sum_in_fp32(backend):
    a, b = torch.tensor([[1, 2]]).bfloat16(), torch.tensor([[3, 4], [256, 0.5]]).bfloat16()
    out = bound("gemm_nt", backend)(a, b, torch.tensor([[1000.25, 0.125]]))
    assert (out.dtype, out.tolist()) == (torch.float32, [[1011.25, 257.125]])


@BOTH
def test_a_gemm_over_nothing_is_zeros_or_c(backend):
    gemm, a, b, c = bound("gemm_nt", backend), torch.empty(2, 0), torch.empty(3, 0), torch.randn(2, 3)
    assert torch.equal(gemm(a, b), torch.zeros(2, 3))
    assert torch.equal(gemm(a, b, c), c)


@BOTH
def test_the_masked_layout_multiplies_each_experts_used_rows(backend):
    x, weight, counts = torch.randn(3, 4, 5), torch.randn(3, 6, 5), [2, 0, 4]
    x[0, 2:] = x[1] = NAN
    out = bound("masked_grouped_linear", backend)(x, weight, ints(counts))
    for expert, count in enumerate(counts):
        torch.testing.assert_close(out[expert, :count], F.linear(x[expert, :count], weight[expert]))


@SPARSE
def test_sparse_attention_is_sdpa_under_a_mask(backend):
    q, kv, indices = torch.randn(5, 3, 24), torch.randn(30, 24), torch.rand(5, 30).argsort()[:, :7]
    listed = torch.zeros(5, 30, dtype=torch.bool).scatter(1, indices, True)
    wanted = F.scaled_dot_product_attention(q.transpose(0, 1), kv[None], kv[None, :, :16], listed, scale=0.3)
    out, _, _ = bound("sparse_mla_prefill", backend)(q, kv, indices.int(), 0.3, 16)
    torch.testing.assert_close(out, wanted.transpose(0, 1))


@SPARSE
def test_sparse_attention_on_paper(backend):
    """Key 0 scores ln 1 and has the value 4; key 1 scores ln 3 and has the value 8. The sink scores ln 4."""
    q, kv = torch.tensor([[[0.0, 1.0]]] * 4), torch.tensor([[4, 0], [8, math.log(3)], [NAN, NAN]])
    indices, lengths = ints([[0, 1, 2], [1, 0, 1], [-1, 0, 3], [-1, 3, 2]]), ints([2, 3, 9, 2])
    attend = bound("sparse_mla_prefill", backend)
    for sink, wanted in (None, [28 / 4, 52 / 7, 4, 0]), (torch.tensor([math.log(4)]), [28 / 8, 52 / 11, 4 / 5, 0]):
        out, top, lse = (x.flatten() for x in attend(q, kv, indices, 1.0, 1, lengths, sink))
        assert out.tolist() == pytest.approx(wanted)
        assert top.exp().tolist() == pytest.approx([3, 3, 1, 0])
        assert lse.exp().tolist() == pytest.approx([4, 7, 1, INF])


@BOTH
def test_split_heads_on_paper(backend):
    """Two tokens, each with two query heads, a key head and a value head of one channel."""
    q, k, v = bound("split_heads", backend)(torch.tensor([[[1.0, 2, 3, 4], [5, 6, 7, 8]]]), 2, 1)
    assert (q.tolist(), k.tolist(), v.tolist()) == ([[[[1], [5]], [[2], [6]]]], [[[[3], [7]]]], [[[[4], [8]]]])
    assert q.is_contiguous() and k.is_contiguous() and v.is_contiguous()


@pytest.mark.parametrize("magnitude", [1, 1e-3])
@pytest.mark.parametrize("shape", [(7,), (5, 1), (2, 3, 37)])
def test_the_backward_pass_is_autograds(shape, magnitude):
    x = (magnitude * torch.randn(shape, dtype=torch.float64)).requires_grad_()
    weight, dy = torch.randn(shape[-1], dtype=torch.float64, requires_grad=True), torch.randn_like(x)
    wanted = torch.autograd.grad(F.rms_norm(x, weight.shape, weight, 1e-5), (x, weight), dy)
    torch.testing.assert_close(OPS["rms_norm_backward"](dy, x, weight, 1e-5), wanted, rtol=1e-9, atol=1e-9)


@BOTH
def test_merged_parts_are_attention_over_all_the_keys(backend):
    """The second part is empty. Merging some of the parts first changes nothing."""
    q, k, v, sizes = torch.randn(3, 8), torch.randn(20, 8), torch.randn(20, 5), [4, 0, 1, 15]
    scores, merge = (q @ k.T).split(sizes, dim=1), bound("merge_attention", backend)
    partial = torch.stack([s.softmax(dim=1) @ values for s, values in zip(scores, v.split(sizes), strict=True)], dim=1)
    lse = torch.stack([s.logsumexp(dim=1) for s in scores], dim=1)
    partial[:, 1] = NAN
    wanted = F.scaled_dot_product_attention(q, k, v, scale=1), (q @ k.T).logsumexp(dim=1)
    torch.testing.assert_close(merge(partial, lse), wanted)

    groups = [merge(partial[:, some], lse[:, some]) for some in (slice(0, 1), slice(1, 2), slice(2, 4))]
    torch.testing.assert_close(merge(*(torch.stack(each, dim=1) for each in zip(*groups, strict=True))), wanted)


@BOTH
def test_merging_only_empty_parts_gives_zeros_and_minus_infinity(backend):
    out, lse = bound("merge_attention", backend)(torch.full((1, 3, 2), NAN), torch.full((1, 3), -INF))
    assert (out.tolist(), lse.tolist()) == ([[0, 0]], [-INF])


@BOTH
def test_the_wide_softmax_is_torchs(backend):
    x = torch.randn(2, 10_000) + torch.linspace(0, 20, 10_000)
    torch.testing.assert_close(bound("wide_softmax", backend)(x), x.softmax(dim=1), rtol=1e-4, atol=0)
