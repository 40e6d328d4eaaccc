"""Matrix products and attention, on which the predictor's constants were fitted."""

from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait
from triton.tools.tensor_descriptor import TensorDescriptor

from zoo.job import Job, variants


@triton.jit
def matmul_kernel(
    x_ptr, w_ptr, out_ptr, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, HOW: tl.constexpr
):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros([BM, BN], tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        x = tl.load(x_ptr + m * K + k[None, :], mask=m < M, other=0.0)
        w = tl.load(w_ptr + n * K + k[:, None], mask=n < N, other=0.0)
        if HOW == "dot":
            acc = tl.dot(x, w, acc)
        elif HOW == "sum":
            acc += tl.sum(x.to(tl.float32)[:, :, None] * w.to(tl.float32)[None, :, :], 1)
        else:
            acc = tl.dot(x.to(tl.float32), w.to(tl.float32), acc, input_precision=HOW)
    tl.store(out_ptr + m * N + n, acc, mask=(m < M) & (n < N))


def matmul(x: Tensor, w: Tensor, BM: int, BN: int, BK: int, how: str = "dot", **options: int) -> Tensor:
    (M, K), N = x.shape, len(w)
    out = x.new_empty(M, N)
    matmul_kernel[triton.cdiv(M, BM), triton.cdiv(N, BN)](x, w, out, M, N, K, BM, BN, BK, how, **options)
    return out


@triton.jit
def described_kernel(x, w, out, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n, acc = tl.program_id(0) * BM, tl.program_id(1) * BN, tl.zeros([BM, BN], tl.float32)
    for k in range(0, K, BK):
        acc = tl.dot(x.load([m, k]), w.load([n, k]).T, acc)
    out.store([m, n], acc.to(out.dtype))


def described(x: Tensor, w: Tensor, BM: int, BN: int, BK: int, **options: int) -> Tensor:
    (M, K), N = x.shape, len(w)
    out = x.new_empty(M, N)
    descriptors = map(TensorDescriptor.from_tensor, (x, w, out), ([BM, BK], [BN, BK], [BM, BN]))
    described_kernel[triton.cdiv(M, BM), triton.cdiv(N, BN)](*descriptors, K, BM, BN, BK, **options)
    return out


@triton.jit
def matvec_kernel(x_ptr, w_ptr, out_ptr, K, BN: tl.constexpr, BK: tl.constexpr, HOW: tl.constexpr):
    n = tl.program_id(0) * BN + tl.arange(0, BN)
    if HOW == "dependent":
        gdc_wait()
        gdc_launch_dependents()
    late, early = tl.zeros([BN, BK], tl.float32), tl.zeros([BN], tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)[None, :]
        products = tl.load(w_ptr + n[:, None] * K + k).to(tl.float32) * tl.load(x_ptr + k).to(tl.float32)
        if HOW == "early":
            early += tl.sum(products, 1)
        else:
            late += products
    tl.store(out_ptr + n, early if HOW == "early" else tl.sum(late, 1))


def matvec(x: Tensor, w: Tensor, BN: int, BK: int, num_warps: int = 4, how: str = "late") -> Tensor:
    (N, K), out = w.shape, x.new_empty(1, len(w))
    matvec_kernel[(N // BN,)](x, w, out, K, BN, BK, how, num_warps=num_warps, launch_pdl=how == "dependent")
    return out


@triton.jit
def attention_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, Q, N,
    D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, CAUSAL: tl.constexpr, HOW: tl.constexpr,
):  # fmt: skip
    m, d, head = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.arange(0, D)[None, :], tl.program_id(1)
    q = tl.load(q_ptr + (head * Q + m) * D + d, mask=m < Q, other=0.0)
    top, total, acc = tl.full([BM], -1e30, tl.float32), tl.zeros([BM], tl.float32), tl.zeros([BM, D], tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BM if HOW == "skip" else N, BN):
        n = start + tl.arange(0, BN)
        k = tl.load(k_ptr + (head * N + n[:, None]) * D + d, mask=n[:, None] < N, other=0.0)
        if HOW == "sum":
            scores = tl.sum(q.to(tl.float32) * k.to(tl.float32), 1)[None, :]
        elif HOW == "ieee":
            scores = tl.dot(q.to(tl.float32), k.to(tl.float32).T, input_precision="ieee")
        else:
            scores = tl.dot(q, k.T)
        scores = tl.where(n[None, :] <= m if CAUSAL else n[None, :] < N, scores * D**-0.5, -1e30)
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        top, total, acc = new_top, total * decay + tl.sum(weights, 1), acc * decay[:, None]
        v = tl.load(v_ptr + (head * N + n[:, None]) * D + d, mask=n[:, None] < N, other=0.0)
        if HOW == "sum":
            acc += tl.sum(weights.T * v, 0)[None, :]
        else:
            acc = tl.dot(weights.to(v.dtype), v, acc)
    tl.store(out_ptr + (head * Q + m) * D + d, acc / total[:, None], mask=m < Q)


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, BM: int, BN: int, how: str, **options: int) -> Tensor:
    (heads, Q, D), out = q.shape, torch.empty_like(q)
    attention_kernel[triton.cdiv(Q, BM), heads](q, k, v, out, Q, k.shape[1], D, BM, BN, causal, how, **options)
    return out


def product(M: int, N: int, K: int, kernels: dict[str, Any]) -> Job:
    return Job(f"matmul {M}×{N}×{K}", lambda make: (make.input(M, K), make.weight(N, K)), F.linear, kernels)


def attending(heads: int, queries: int, keys: int, D: int, causal: bool, *settings: Any) -> Job:
    return Job(
        f"{'causal ' * causal}attention {heads}×{queries}×{keys}×{D}",
        lambda make: (*(make.input(heads, rows, D) for rows in (queries, keys, keys)), causal),
        lambda q, k, v, causal: F.scaled_dot_product_attention(q, k, v, is_causal=causal),
        variants(attention, "BM BN how num_warps num_stages", *settings),
    )


TILE = "BM BN BK how num_warps num_stages"
GOOD = variants(
    matmul, TILE,
    (16, 16, 16), (32, 32, 32), (16, 64, 128), (64, 64, 32), (64, 64, 32, "dot", 4, 1), (64, 128, 64), (128, 128, 64),
    (128, 128, 32, "dot", 8, 4), (128, 256, 64, "dot", 8), (128, 128, 64, "dot", 8, 1), (64, 64, 64, "dot", 1, 2),
    (128, 256, 32, "dot", 4), (64, 64, 32, "tf32"), (64, 64, 32, "ieee"), (32, 32, 32, "ieee"),
) | variants(
    described, "BM BN BK num_warps num_stages", (64, 64, 64), (128, 128, 64, 4, 4), (128, 256, 64, 8, 3)
)  # fmt: skip
BAD = variants(matmul, TILE, (16, 16, 16, "sum"), (1, 1, 256, "sum"), (1, 64, 64, "sum"), (8, 8, 32, "sum", 1))
MATVECS = variants(
    matvec, "BN BK num_warps how",
    (1, 2048), (2, 2048), (2, 2048, 4, "dependent"), (4, 512, 4, "dependent"), (4, 512), (1, 128), (1, 32, 1),
    (16, 128), (64, 64), (64, 64, 4, "early"), (8, 256, 4, "early"), (128, 1), (256, 16), (32, 1024),
) | variants(
    matmul, TILE, (64, 64, 32), (16, 16, 256), (16, 32, 128, "dot", 4, 5), (16, 64, 64, "dot", 4, 1)
)  # fmt: skip
FLASH = (
    (16, 16, "dot"),
    (32, 32, "dot"),
    (64, 64, "dot"),
    (128, 64, "dot", 8),
    (64, 64, "dot", 4, 1),
    (128, 128, "dot", 4, 2),
)
DECODE = (1, 16, "sum"), (1, 64, "sum"), (1, 256, "sum", 8), (1, 1, "sum", 1), (16, 64, "dot"), (16, 128, "dot", 4, 2)

JOBS = [
    product(1500, 1280, 1280, GOOD | BAD),
    product(32, 1280, 5120, GOOD | BAD),
    product(4096, 4096, 4096, GOOD),
    product(1, 2048, 2048, MATVECS),
    product(1, 512, 2048, MATVECS),
    product(1, 32768, 2048, MATVECS),
    attending(20, 1500, 1500, 64, False, *FLASH, (1, 64, "sum"), (32, 32, "ieee")),
    attending(16, 2048, 2048, 128, True, *FLASH, (64, 64, "skip"), (128, 64, "skip", 8), (32, 32, "skip")),
    attending(16, 1, 4096, 128, False, *DECODE),
    attending(640, 1, 1500, 64, False, *DECODE),
]
