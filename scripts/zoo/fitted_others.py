"""Norms, scans, histograms, stencils and other jobs, written in many styles."""

from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor
from triton import cdiv, next_power_of_2

from hw_course.cases.inputs import Maker
from zoo.job import Job, variants


@triton.jit
def layer_norm_kernel(X, G, B, Y, N, BLOCK: tl.constexpr, HOW: tl.constexpr):
    X += tl.program_id(0) * N
    Y += tl.program_id(0) * N
    lane = tl.arange(0, BLOCK)
    means, squares = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    if HOW == "welford":
        counts = tl.zeros([BLOCK], tl.float32)
        for start in range(0, N, BLOCK):
            inside = start + lane < N
            x = tl.load(X + start + lane, inside).to(tl.float32)
            counts += inside.to(tl.float32)
            delta = tl.where(inside, x - means, 0.0)
            means += delta / tl.maximum(counts, 1.0)
            squares += tl.where(inside, delta * (x - means), 0.0)
        mean = tl.sum(means * counts) / N
        squares += counts * (means - mean) * (means - mean)
    else:
        for start in range(0, N, BLOCK):
            means += tl.load(X + start + lane, start + lane < N, 0.0)
        mean = tl.sum(means) / N
        for start in range(0, N, BLOCK):
            delta = tl.where(start + lane < N, tl.load(X + start + lane, start + lane < N) - mean, 0.0)
            squares += delta * delta
    scale = tl.rsqrt(tl.sum(squares) / N + 1e-5)
    for start in range(0, N, BLOCK):
        n = start + lane
        tl.store(Y + n, (tl.load(X + n, n < N) - mean) * scale * tl.load(G + n, n < N) + tl.load(B + n, n < N), n < N)


def layer_norm(x: Tensor, g: Tensor, b: Tensor, how: str, BLOCK: int, num_warps: int = 4) -> Tensor:
    y = torch.empty_like(x)
    layer_norm_kernel[(len(x),)](x, g, b, y, x.shape[1], BLOCK, how, num_warps=num_warps)
    return y


@triton.jit
def resident_norm_kernel(X, G, B, Y, M, N, BLOCK: tl.constexpr):
    n = tl.arange(0, BLOCK)
    g, b = tl.load(G + n, n < N), tl.load(B + n, n < N)
    for row in tl.range(tl.program_id(0), M, tl.num_programs(0), num_stages=3):
        x = tl.load(X + row * N + n, n < N, 0.0).to(tl.float32)
        x = tl.where(n < N, x - tl.sum(x) / N, 0.0)
        tl.store(Y + row * N + n, x * tl.rsqrt(tl.sum(x * x) / N + 1e-5) * g + b, n < N)


def resident_norm(x: Tensor, g: Tensor, b: Tensor, programs: int, num_warps: int) -> Tensor:
    y = torch.empty_like(x)
    resident_norm_kernel[(programs,)](x, g, b, y, *x.shape, next_power_of_2(x.shape[1]), num_warps=num_warps)
    return y


def normalising(M: int, N: int) -> Job:
    return Job(
        f"layer norm {M}×{N}",
        lambda make: (make.input(M, N), make.gain(N), make.bias(N)),
        lambda x, g, b: F.layer_norm(x, (N,), g, b),
        variants(layer_norm, "how BLOCK num_warps", ("passes", 1024), ("passes", 32), ("welford", 512))
        | variants(resident_norm, "programs num_warps", (528, 8), (32, 4), (528, 1)),
    )


@triton.jit
def silu(x):
    return x / (1 + tl.exp(-x))


@triton.jit
def swiglu_kernel(GATE, UP, Y, M, N, stride, BM: tl.constexpr, BN: tl.constexpr):
    corner = tl.program_id(0) * BM, tl.program_id(1) * BN
    gate = tl.load(tl.make_block_ptr(GATE, (M, N), (stride, 1), corner, (BM, BN), (1, 0)), boundary_check=(0, 1))
    up = tl.load(tl.make_block_ptr(UP, (M, N), (stride, 1), corner, (BM, BN), (1, 0)), boundary_check=(0, 1))
    y = (silu(gate.to(tl.float32)) * up).to(Y.dtype.element_ty)
    tl.store(tl.make_block_ptr(Y, (M, N), (N, 1), corner, (BM, BN), (1, 0)), y, boundary_check=(0, 1))


def swiglu(x: Tensor, BM: int, BN: int, copied: bool = False) -> Tensor:
    gate, up = (half.contiguous() if copied else half for half in x.chunk(2, 1))
    (M, N), y = gate.shape, x.new_empty(gate.shape)
    swiglu_kernel[cdiv(M, BM), cdiv(N, BN)](gate, up, y, M, N, gate.stride(0), BM, BN)
    return y


@triton.jit
def walking_swiglu_kernel(X, Y, N, BLOCK: tl.constexpr):
    row, n, done = tl.program_id(0), tl.arange(0, BLOCK), 0
    source, target = X + row * 2 * N + n, Y + row * N + n
    while done < N:
        inside = n < N - done
        tl.store(target, silu(tl.load(source, inside).to(tl.float32)) * tl.load(source + N, inside), inside)
        source += BLOCK
        target += BLOCK
        done += BLOCK


def walking_swiglu(x: Tensor, BLOCK: int) -> Tensor:
    y = x.new_empty(len(x), x.shape[1] // 2)
    walking_swiglu_kernel[(len(x),)](x, y, y.shape[1], BLOCK)
    return y


def gating(M: int, N: int) -> Job:
    return Job(
        f"swiglu {M}×{N}",
        lambda make: (make.input(M, 2 * N),),
        lambda x: F.silu(x[:, :N]) * x[:, N:],
        variants(swiglu, "BM BN copied", (4, 512), (128, 2), (1, 64), (32, 32, True))
        | variants(walking_swiglu, "BLOCK", 2048, 64),
    )


@triton.jit
def cross_entropy_kernel(X, LABELS, PARTS, V, span, BLOCK: tl.constexpr, HOW: tl.constexpr):
    row, part = tl.program_id(0), tl.program_id(1)
    X += row * V
    end = tl.minimum(V, (part + 1) * span)
    if HOW == "lanes":
        top, total = tl.full([BLOCK], -1e30, tl.float32), tl.zeros([BLOCK], tl.float32)
    else:
        top, total = -1e30, 0.0
    for start in range(part * span, end, BLOCK):
        v = start + tl.arange(0, BLOCK)
        x = tl.load(X + v, v < end, -float("inf")).to(tl.float32)
        if HOW == "lanes":
            higher = tl.maximum(top, x)
            total = total * tl.exp(top - higher) + tl.exp(x - higher)
        else:
            higher = tl.maximum(top, tl.max(x))
            total = total * tl.exp(top - higher) + tl.sum(tl.exp(x - higher))
        top = higher
    if HOW == "lanes":
        loss = tl.max(top) + tl.log(tl.sum(total * tl.exp(top - tl.max(top))))
    else:
        loss = top + tl.log(total)
    tl.store(PARTS + row * tl.num_programs(1) + part, loss - tl.load(X + tl.load(LABELS + row)))


@triton.jit
def log_sum_kernel(PARTS, Y, SPLITS: tl.constexpr):
    x = tl.load(PARTS + tl.program_id(0) * SPLITS + tl.arange(0, SPLITS))
    tl.store(Y + tl.program_id(0), tl.max(x) + tl.log(tl.sum(tl.exp(x - tl.max(x)))))


def cross_entropy(x: Tensor, labels: Tensor, how: str, BLOCK: int, num_warps: int, splits: int = 1) -> Tensor:
    (M, V), parts = x.shape, x.new_empty(len(x) * splits, dtype=torch.float32)
    cross_entropy_kernel[M, splits](x, labels, parts, V, cdiv(V, splits), BLOCK, how, num_warps=num_warps)
    if splits == 1:
        return parts
    y = parts.new_empty(M)
    log_sum_kernel[(M,)](parts, y, splits, num_warps=1)
    return y


def scoring(M: int, V: int) -> Job:
    settings = ("online", 4096, 8), ("online", 128, 4), ("lanes", 1024, 4), ("lanes", 8192, 2), ("online", 2048, 4, 16)
    return Job(
        f"cross-entropy {M}×{V}",
        lambda make: (make.input(M, V), make.integers(torch.arange(M) * 7919 % V, torch.int64)),
        lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
        variants(cross_entropy, "how BLOCK num_warps splits", *settings),
    )


@triton.jit
def scan_kernel(X, Y, M, N, ROWS: tl.constexpr, BLOCK: tl.constexpr, HOW: tl.constexpr):
    m, lane = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)
    carry = tl.zeros([ROWS, 1], tl.float32)
    for start in range(0, N, BLOCK):
        n = start + lane[None, :]
        x = tl.load(X + m * N + n, (m < M) & (n < N), 0.0)
        if HOW == "triangle":
            sums = tl.dot(x, (lane[:, None] <= lane[None, :]).to(tl.float32))
        else:
            sums = tl.cumsum(x, 1)
        tl.store(Y + m * N + n, carry + sums, (m < M) & (n < N))
        carry += tl.sum(x, 1, keep_dims=True)


def scan(x: Tensor, ROWS: int, BLOCK: int, how: str = "cumsum") -> Tensor:
    y = torch.empty_like(x)
    scan_kernel[(cdiv(len(x), ROWS),)](x, y, *x.shape, ROWS, BLOCK, how)
    return y


@triton.jit
def serial_scan_kernel(X, Y, M, N, ROWS: tl.constexpr):
    m, total = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.zeros([ROWS], tl.float32)
    for n in range(N):
        total += tl.load(X + m * N + n, m < M)
        tl.store(Y + m * N + n, total, m < M)


def serial_scan(x: Tensor, ROWS: int) -> Tensor:
    y = torch.empty_like(x)
    serial_scan_kernel[(cdiv(len(x), ROWS),)](x, y, *x.shape, ROWS, num_warps=1)
    return y


def scanning(M: int, N: int) -> Job:
    return Job(
        f"fp32 cumsum {M}×{N}",
        lambda make: (make.input(M, N).float(),),
        lambda x: x.cumsum(1),
        variants(scan, "ROWS BLOCK how", (1, 2048), (1, 128), (32, 32), (16, 64, "triangle"))
        | variants(serial_scan, "ROWS", 1, 32),
    )


@triton.jit
def histogram_kernel(X, COUNTS, n, copies, BINS: tl.constexpr, BLOCK: tl.constexpr, HOW: tl.constexpr):
    bins, counts = tl.arange(0, BINS), tl.zeros([BINS], tl.int32)
    COUNTS += tl.program_id(0) % copies * BINS
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        x = tl.load(X + start + tl.arange(0, BLOCK))  # n is a multiple of BLOCK
        if HOW == "atomic":
            tl.atomic_add(COUNTS + x, 1, sem="relaxed")
        elif HOW == "compare":
            counts += tl.sum((x[:, None] == bins[None, :]).to(tl.int32), 0)
        else:
            counts += tl.histogram(x, BINS)
    if HOW != "atomic":
        tl.atomic_add(COUNTS + bins, counts)


def histogram(x: Tensor, bins: int, how: str, BLOCK: int, programs: int, copies: int = 1) -> Tensor:
    counts = x.new_zeros(copies, bins)
    histogram_kernel[(min(programs, len(x) // BLOCK),)](x, counts, len(x), copies, bins, BLOCK, how)
    return counts.sum(0) if copies > 1 else counts[0]


def counting(n: int, bins: int) -> Job:
    atomic = ("atomic", 1024, 4096), ("atomic", 1024, 4096, 64)
    return Job(
        f"histogram {n} in {bins}",
        lambda make: (make.integers((make.normal(n).abs() * 1e5).long() % bins), bins),
        lambda x, bins: torch.bincount(x, minlength=bins).float(),
        variants(histogram, "how BLOCK programs copies", *atomic, ("builtin", 1024, 264), ("builtin", 256, 16))
        | variants(histogram, "how BLOCK programs", ("compare", 64, 528)),
    )


@triton.jit
def blur_kernel(X, Y, H, W, R: tl.constexpr, BH: tl.constexpr, BW: tl.constexpr, FLAT: tl.constexpr):
    if FLAT:
        i = tl.program_id(0) * BW + tl.arange(0, BW)
        h, w = i // W, i % W
    else:
        h = tl.program_id(1) * BH + tl.arange(0, BH)[:, None]
        w = tl.program_id(0) * BW + tl.arange(0, BW)[None, :]
    total = tl.zeros((h + w).shape, tl.float32)
    for down in range(-R, R + 1):
        for across in tl.static_range(-R, R + 1):
            a, b = h + down, w + across
            total += tl.load(X + a * W + b, (a >= 0) & (a < H) & (b >= 0) & (b < W), 0.0)
    tl.store(Y + h * W + w, total / ((2 * R + 1) * (2 * R + 1)), (h < H) & (w < W))


def blur(x: Tensor, R: int, BH: int, BW: int, flat: bool = False) -> Tensor:
    (H, W), y = x.shape, torch.empty_like(x)
    blur_kernel[(cdiv(H * W, BW),) if flat else (cdiv(W, BW), cdiv(H, BH))](x, y, H, W, R, BH, BW, flat)
    return y


def blurring(H: int, W: int, R: int) -> Job:
    return Job(
        f"box blur {H}×{W}, radius {R}",
        lambda make: (make.input(H, W), R),
        lambda x, R: F.avg_pool2d(x[None], 2 * R + 1, 1, R)[0],
        variants(blur, "BH BW flat", (8, 128), (4, 4), (256, 1), (64, 64), (1, 512, True)),
    )


@triton.jit
def grouped_order_kernel(
    A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr, SPLITS: tl.constexpr
):
    down, across = tl.cdiv(M, BM), tl.cdiv(N, BN)
    for tile in range(tl.program_id(0), down * across, tl.num_programs(0)):
        first, within = tile // (GROUP * across) * GROUP, tile % (GROUP * across)
        height = tl.minimum(down - first, GROUP)
        m, n = (first + within % height) * BM + tl.arange(0, BM), within // height * BN + tl.arange(0, BN)
        k = tl.program_id(1) * BK + tl.arange(0, BK)
        a, b = A + (m % M)[:, None] * K + k[None, :], B + k[:, None] * N + (n % N)[None, :]
        acc = tl.zeros([BM, BN], tl.float32)
        for step in range(tl.cdiv(K, BK * SPLITS)):
            inside = k < K - step * BK * SPLITS
            acc += tl.dot(tl.load(a, inside[None, :], 0.0), tl.load(b, inside[:, None], 0.0))
            a += BK * SPLITS
            b += BK * SPLITS * N
        c, stored = C + m[:, None] * N + n[None, :], (m < M)[:, None] & (n < N)[None, :]
        if SPLITS == 1:
            tl.store(c, acc, stored)
        else:
            tl.atomic_add(c, acc, stored, sem="relaxed")


def grouped_order(
    a: Tensor, b: Tensor, tile: tuple[int, int, int], group: int, splits: int = 1, programs: int = 0, **options: Any
) -> Tensor:
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty(M, N) if splits == 1 else a.new_zeros(M, N, dtype=torch.float32)
    grid = programs or cdiv(M, tile[0]) * cdiv(N, tile[1]), splits
    grouped_order_kernel[grid](a, b, c, M, N, K, *tile, group, splits, **options)
    return c.to(a.dtype)


def multiplying(M: int, N: int, K: int) -> Job:
    settings = ((128, 128, 64), 8, 1, 0, 8), ((128, 128, 64), 8, 1, 132, 8), ((64, 64, 64), 1), ((64, 64, 64), 4, 8)
    return Job(
        f"fp16 [K, N] matmul {M}×{N}×{K}",
        lambda make: (make.input(M, K).half(), make.weight(K, N).half()),
        lambda a, b: a.float() @ b.float(),
        variants(grouped_order, "tile group splits programs num_warps", *settings, ((16, 32, 16), 1))
        | variants(grouped_order, "tile group splits programs", ((64, 128, 32), 8, 1, 16)),
    )


@triton.jit
def int8_kernel(X, W, S, Y, N, K, BN: tl.constexpr, BK: tl.constexpr, HOW: tl.constexpr):
    n, span = tl.program_id(0) * BN + tl.arange(0, BN), K // tl.num_programs(1)  # the blocks divide N and span
    acc = tl.zeros([BN], tl.float32)
    for start in tl.range(0, span, BK, num_stages=4 if HOW == "pipelined" else 1):
        k = tl.program_id(1) * span + start + tl.arange(0, BK)
        w = tl.load(W + n[:, None] * K + k[None, :]).to(tl.float32)
        acc += tl.sum(w * tl.load(X + k)[None, :], 1)
    if HOW == "atomic":
        tl.atomic_add(Y + n, acc * tl.load(S + n))
    else:
        tl.store(Y + n, acc * tl.load(S + n))


def int8_matvec(x: Tensor, w: Tensor, scales: Tensor, BN: int, BK: int, how: str = "plain") -> Tensor:
    y = torch.zeros_like(scales) if how == "atomic" else torch.empty_like(scales)
    w = w.to(x.dtype) if how == "widened" else w
    int8_kernel[len(w) // BN, 4 if how == "atomic" else 1](x, w, scales, y, *w.shape, BN, BK, how)
    return y


def dequantising(N: int, K: int) -> Job:
    def arguments(make: Maker) -> tuple[Tensor, ...]:
        return make.input(K), (make.input(N, K) * 30).clamp(-127, 127).to(torch.int8), make.gain(N).float()

    settings = (4, 1024), (16, 256, "pipelined"), (32, 128, "atomic"), (128, 16), (1, 64), (4, 512, "widened")
    return Job(
        f"int8 matvec {N}×{K}",
        arguments,
        lambda x, w, s: w.float() @ x * s,
        variants(int8_matvec, "BN BK how", *settings),
    )


@triton.jit
def window_kernel(Q, K, V, Y, T, window, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, HOW: tl.constexpr):
    first = tl.program_id(0) * BM  # the blocks divide T
    m, head = first + tl.arange(0, BM)[:, None], tl.program_id(1) * T * D + tl.arange(0, D)[None, :]
    q = tl.load(Q + head + m * D)
    top, total, acc = tl.full([BM, 1], -1e9, tl.float32), tl.zeros([BM, 1], tl.float32), tl.zeros([BM, D], tl.float32)
    low, high = 0, T
    if HOW == "bounded":
        low, high = tl.maximum(first - window + 1, 0) // BN * BN, first + BM
    for start in range(low, high, BN):
        if HOW != "branch" or ((start < first + BM) & (start + BN > first - window)):
            n = start + tl.arange(0, BN)
            scores = tl.dot(q, tl.trans(tl.load(K + head + n[:, None] * D))) * (1.442695 / D**0.5)
            scores = tl.where((n[None, :] <= m) & (n[None, :] > m - window), scores, -float("inf"))
            higher = tl.maximum(top, tl.max(scores, 1, keep_dims=True))
            p, fade = tl.exp2(scores - higher), tl.exp2(top - higher)
            acc = acc * fade + tl.dot(p.to(q.dtype), tl.load(V + head + n[:, None] * D))
            top, total = higher, total * fade + tl.sum(p, 1, keep_dims=True)
    tl.store(Y + head + m * D, acc / total)


def windowed(q: Tensor, k: Tensor, v: Tensor, window: int, how: str, BM: int, BN: int, num_warps: int = 4) -> Tensor:
    (heads, T, D), y = q.shape, torch.empty_like(q)
    window_kernel[T // BM, heads](q, k, v, y, T, window, D, BM, BN, how, num_warps=num_warps)
    return y


def sliding(heads: int, T: int, D: int, window: int) -> Job:
    def reference(q: Tensor, k: Tensor, v: Tensor, window: int) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, q.new_ones(T, T).tril().triu(1 - window).bool())

    bounded = ("bounded", 128, 64, 8), ("bounded", 64, 32), ("bounded", 16, 16, 1), ("bounded", 64, 16, 1)
    return Job(
        f"sliding window {heads}×{T}×{D}, {window} keys",
        lambda make: (*(make.input(heads, T, D) for _ in range(3)), window),
        reference,
        variants(windowed, "how BM BN num_warps", *bounded, ("branch", 64, 64), ("masked", 64, 64)),
    )


JOBS = [
    *(normalising(6000, 1280), normalising(512, 5120)),
    *(gating(2048, 5632), gating(48, 14336)),
    *(scoring(1024, 50257), scoring(32, 128256)),
    *(scanning(4096, 2000), scanning(64, 16384)),
    *(counting(1 << 21, 256), counting(1 << 18, 64)),
    *(blurring(2160, 3840, 1), blurring(1023, 1023, 2)),
    *(multiplying(2000, 3072, 768), multiplying(128, 1024, 8192)),
    *(dequantising(14336, 4096), dequantising(2048, 8192)),
    *(sliding(16, 4096, 64, 512), sliding(8, 1024, 128, 128)),
]
