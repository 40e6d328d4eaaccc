"""Kernels for testing the predictor, written without looking at it. They share no job with the other sets."""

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
def residual_kernel(x, skip, gain, out, rows, WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row, column = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    at, mask = row * WIDTH + column, (row < rows) & (column < WIDTH)
    h = tl.load(x + at, mask, 0.0).to(tl.float32) + tl.load(skip + at, mask, 0.0)
    rms = tl.sqrt(tl.sum(h * h, 1) / WIDTH + 1e-6)
    tl.store(out + at, h / rms[:, None] * tl.load(gain + column, column < WIDTH), mask)


def fused_rms(x: Tensor, skip: Tensor, gain: Tensor, ROWS: int, num_warps: int) -> Tensor:
    (rows, width), out = x.shape, torch.empty_like(x)
    residual_kernel[(cdiv(rows, ROWS),)](
        x, skip, gain, out, rows, width, ROWS, next_power_of_2(width), num_warps=num_warps
    )
    return out


@triton.jit
def squares_kernel(h, sums, width, BLOCK: tl.constexpr):
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(h + tl.program_id(0) * width + column, column < width, 0.0).to(tl.float32)
    tl.atomic_add(sums + tl.program_id(0), tl.sum(values * values))


@triton.jit
def rescale_kernel(h, sums, gain, out, size, width, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    scale = tl.rsqrt(tl.load(sums + i // width, i < size, 1.0) / width + 1e-6)
    tl.store(out + i, tl.load(h + i, i < size) * scale * tl.load(gain + i % width), i < size)


def unfused_rms(x: Tensor, skip: Tensor, gain: Tensor, BLOCK: int) -> Tensor:
    (rows, width), h, out = x.shape, x + skip, torch.empty_like(x)
    sums = x.new_zeros(rows, dtype=torch.float32)
    squares_kernel[rows, cdiv(width, BLOCK)](h, sums, width, BLOCK)
    rescale_kernel[(cdiv(h.numel(), BLOCK),)](h, sums, gain, out, h.numel(), width, BLOCK)
    return out


def residual(rows: int, width: int) -> Job:
    return Job(
        f"add and RMSNorm {rows}×{width}",
        lambda make: (make.input(rows, width), make.input(rows, width), make.gain(width)),
        lambda x, skip, gain: F.rms_norm(x + skip, (width,), gain, 1e-6),
        variants(fused_rms, "ROWS num_warps", (1, 8), (1, 1), (8, 4)) | variants(unfused_rms, "BLOCK", 1024, 64),
    )


@triton.jit
def rope_kernel(x, cos, sin, out, HEADS: tl.constexpr, HALF: tl.constexpr, GROUP: tl.constexpr, HOW: tl.constexpr):
    token, head = tl.program_id(0), tl.program_id(1) * GROUP + tl.arange(0, GROUP)[:, None]
    base, pair = (token * HEADS + head) * 2 * HALF, tl.arange(0, HALF)[None, :]
    d = tl.arange(0, 2 * HALF)[None, :]
    if HOW == "serial":
        for i in range(HALF):
            c, s = tl.load(cos + token * HALF + i), tl.load(sin + token * HALF + i)
            even, odd = tl.load(x + base + 2 * i), tl.load(x + base + 2 * i + 1)
            tl.store(out + base + 2 * i, even * c - odd * s)
            tl.store(out + base + 2 * i + 1, odd * c + even * s)
    elif HOW == "partner":
        c, s = tl.load(cos + token * HALF + d // 2), tl.load(sin + token * HALF + d // 2)
        tl.store(out + base + d, tl.load(x + base + d) * c + tl.load(x + base + (d ^ 1)) * tl.where(d % 2 == 0, -s, s))
    else:
        c, s = tl.load(cos + token * HALF + pair), tl.load(sin + token * HALF + pair)
        if HOW == "split":
            even, odd = tl.split(tl.reshape(tl.load(x + base + d), GROUP, HALF, 2))
            tl.store(out + base + d, tl.interleave(even * c - odd * s, odd * c + even * s))
        else:
            even, odd = tl.load(x + base + 2 * pair), tl.load(x + base + 2 * pair + 1)
            tl.store(out + base + 2 * pair, even * c - odd * s)
            tl.store(out + base + 2 * pair + 1, odd * c + even * s)


def rope(x: Tensor, cos: Tensor, sin: Tensor, how: str, all_heads: bool) -> Tensor:
    (tokens, heads, D), out = x.shape, torch.empty_like(x)
    group = heads if all_heads else 1
    rope_kernel[tokens, heads // group](x, cos, sin, out, heads, D // 2, group, how)
    return out


def rotating(tokens: int, heads: int, D: int) -> Job:
    def reference(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        turned = torch.complex(x[..., ::2], x[..., 1::2]) * torch.complex(cos, sin)[:, None]
        return torch.view_as_real(turned).flatten(2)

    settings = ("split", True), ("strided", True), ("strided", False), ("partner", True), ("serial", True)
    return Job(
        f"interleaved RoPE {tokens}×{heads}×{D}",
        lambda make: (make.input(tokens, heads, D), *make.angles(tokens, D // 2)),
        reference,
        variants(rope, "how all_heads", *settings),
    )


@triton.jit
def bias_kernel(x, bias, out, planes, channels, area, BLOCK: tl.constexpr, PER: tl.constexpr):
    lane = tl.arange(0, BLOCK)
    if PER == "element":
        i = tl.program_id(0).to(tl.int64) * BLOCK + lane
        y = tl.load(x + i, i < planes * area) + tl.load(bias + i // area % channels)
        tl.store(out + i, tl.maximum(y, 0.0), i < planes * area)
    elif PER == "plane":
        b, base = tl.load(bias + tl.program_id(0) % channels), tl.program_id(0) * area
        for start in range(0, area, BLOCK):
            inside = start + lane < area
            tl.store(out + base + start + lane, tl.maximum(tl.load(x + base + start + lane, inside) + b, 0.0), inside)
    else:
        for start in range(0, planes, BLOCK):
            plane = start + lane
            y = tl.load(x + plane * area + tl.program_id(0), plane < planes) + tl.load(bias + plane % channels)
            tl.store(out + plane * area + tl.program_id(0), tl.maximum(y, 0.0), plane < planes)


def bias_relu(x: Tensor, bias: Tensor, per: str, BLOCK: int) -> Tensor:
    (images, channels, area), out = x.shape, torch.empty_like(x)
    programs = {"element": cdiv(x.numel(), BLOCK), "plane": images * channels, "pixel": area}[per]
    bias_kernel[(programs,)](x, bias, out, images * channels, channels, area, BLOCK, per)
    return out


def biasing(images: int, channels: int, area: int) -> Job:
    settings = ("element", 1024), ("element", 64), ("plane", 1024), ("plane", 32), ("pixel", 256)
    return Job(
        f"fp32 bias and ReLU {images}×{channels}×{area}",
        lambda make: (make.input(images, channels, area).float(), make.bias(channels).float()),
        lambda x, bias: (x + bias[:, None]).relu(),
        variants(bias_relu, "per BLOCK", *settings),
    )


@triton.jit
def argmax_kernel(x, out, width, BLOCK: tl.constexpr):
    best, winner, start = -float("inf"), 0, 0
    while start < width:
        i = start + tl.arange(0, BLOCK)
        values = tl.load(x + tl.program_id(0) * width + i, i < width, -float("inf")).to(tl.float32)
        value, place = tl.max(values, 0, return_indices=True)
        if value > best:
            best, winner = value, start + place
        start += BLOCK
    tl.store(out + tl.program_id(0), winner)


def argmax(x: Tensor, BLOCK: int, num_warps: int) -> Tensor:
    out = x.new_empty(len(x), dtype=torch.int32)
    argmax_kernel[(len(x),)](x, out, x.shape[1], BLOCK, num_warps=num_warps)
    return out


@triton.jit
def packed_argmax_kernel(x, keys, width, BLOCK: tl.constexpr):
    """A key holds the value above the index. The largest value of a row must be positive."""
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    bits = tl.load(x + tl.program_id(0) * width + i, i < width, 0.0).to(tl.float32).to(tl.int32, bitcast=True)
    tl.atomic_max(keys + tl.program_id(0), tl.max((bits.to(tl.int64) << 32) + (0xFFFFFF - i)))


@triton.jit
def unpack_kernel(keys):
    tl.store(keys + tl.program_id(0), 0xFFFFFF - (tl.load(keys + tl.program_id(0)) & 0xFFFFFF))


def packed_argmax(x: Tensor, BLOCK: int) -> Tensor:
    keys = x.new_zeros(len(x), dtype=torch.int64)
    packed_argmax_kernel[len(x), cdiv(x.shape[1], BLOCK)](x, keys, x.shape[1], BLOCK)
    unpack_kernel[(len(x),)](keys, num_warps=1)
    return keys


def choosing(rows: int, width: int) -> Job:
    return Job(
        f"argmax {rows}×{width}",
        lambda make: (make.input(rows, width),),
        lambda x: x.argmax(1).float(),
        variants(argmax, "BLOCK num_warps", (8192, 16), (1024, 4), (128, 1))
        | variants(packed_argmax, "BLOCK", 4096, 128),
    )


@triton.jit
def scatter_kernel(x, ids, out, rows, width, ROWS: tl.constexpr, BLOCK: tl.constexpr, SEM: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    mask, target = (row < rows) & (column < width), tl.load(ids + row, row < rows, 0)
    tl.atomic_add(out + target * width + column, tl.load(x + row * width + column, mask).to(tl.float32), mask, sem=SEM)


def scatter(x: Tensor, ids: Tensor, slots: int, ROWS: int, BLOCK: int, sem: str) -> Tensor:
    (rows, width), out = x.shape, x.new_zeros(slots, x.shape[1], dtype=torch.float32)
    scatter_kernel[cdiv(rows, ROWS), cdiv(width, BLOCK)](x, ids, out, rows, width, ROWS, BLOCK, sem)
    return out


@triton.jit
def one_hot_kernel(x, ids, out, rows, width, slots, TILE: tl.constexpr):
    slot = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    column = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros([TILE, TILE], tl.float32)
    for start in range(0, rows, TILE):
        row = start + tl.arange(0, TILE)
        values = tl.load(x + row[:, None] * width + column, (row[:, None] < rows) & (column < width), 0.0)
        chosen = tl.where(tl.load(ids + row, row < rows, -1)[None, :] == slot, 1.0, 0.0)
        total = tl.dot(chosen.to(values.dtype), values, total)
    tl.store(out + slot * width + column, total, (slot < slots) & (column < width))


def one_hot(x: Tensor, ids: Tensor, slots: int) -> Tensor:
    out = x.new_empty(slots, x.shape[1], dtype=torch.float32)
    one_hot_kernel[cdiv(slots, 64), cdiv(x.shape[1], 64)](x, ids, out, *x.shape, slots, 64)
    return out


def scattering(rows: int, width: int, slots: int) -> Job:
    settings = (4, 256, "relaxed"), (4, 256, "acq_rel"), (1, 32, "acq_rel"), (128, 1, "relaxed")
    return Job(
        f"scatter-add {rows}×{width} into {slots}",
        lambda make: (make.input(rows, width), make.integers(make.shuffled(rows) % slots), slots),
        lambda x, ids, slots: x.new_zeros(slots, width).index_add_(0, ids, x),
        variants(scatter, "ROWS BLOCK sem", *settings) | {"one_hot": one_hot},
    )


@triton.jit
def conv_kernel(x, w, out, T, C, t_stride, c_stride, TAPS: tl.constexpr, BT: tl.constexpr, BC: tl.constexpr):
    t = tl.program_id(0) * BT + tl.arange(0, BT)[:, None]
    c = tl.program_id(1) * BC + tl.arange(0, BC)[None, :]
    total = tl.zeros([BT, BC], tl.float32)
    for tap in tl.static_range(TAPS):
        past = t - (TAPS - 1 - tap)
        values = tl.load(x + past * t_stride + c * c_stride, (past >= 0) & (t < T) & (c < C), 0.0)
        total += values.to(tl.float32) * tl.load(w + c * TAPS + tap, c < C)
    tl.store(out + t * C + c, total, (t < T) & (c < C))


def conv(x: Tensor, w: Tensor, BT: int, BC: int, transposed: bool = False) -> Tensor:
    (T, C), out = x.shape, torch.empty_like(x)
    x = x.T.contiguous().T if transposed else x
    conv_kernel[cdiv(T, BT), cdiv(C, BC)](x, w, out, T, C, *x.stride(), w.shape[1], BT, BC)
    return out


@triton.jit
def shifting_conv_kernel(x, w, out, T, C, span, BC: tl.constexpr):
    """Four taps, with the last three inputs kept in registers."""
    c, first = tl.program_id(1) * BC + tl.arange(0, BC), tl.program_id(0) * span
    w0, w1 = tl.load(w + 4 * c, c < C), tl.load(w + 4 * c + 1, c < C)
    w2, w3 = tl.load(w + 4 * c + 2, c < C), tl.load(w + 4 * c + 3, c < C)
    x0, x1, x2 = tl.zeros([BC], tl.float32), tl.zeros([BC], tl.float32), tl.zeros([BC], tl.float32)
    for t in range(tl.maximum(first - 3, 0), tl.minimum(first + span, T)):
        x3 = tl.load(x + t * C + c, c < C).to(tl.float32)
        tl.store(out + t * C + c, x0 * w0 + x1 * w1 + x2 * w2 + x3 * w3, (c < C) & (t >= first))
        x0, x1, x2 = x1, x2, x3


def shifting_conv(x: Tensor, w: Tensor, span: int, BC: int) -> Tensor:
    (T, C), out = x.shape, torch.empty_like(x)
    shifting_conv_kernel[cdiv(T, span), cdiv(C, BC)](x, w, out, T, C, span, BC)
    return out


def convolving(T: int, C: int, taps: int = 4) -> Job:
    return Job(
        f"causal depthwise conv {T}×{C}",
        lambda make: (make.input(T, C), make.weight(C, taps)),
        lambda x, w: F.conv1d(F.pad(x.T, (taps - 1, 0)), w[:, None], groups=C).T,
        variants(conv, "BT BC transposed", (32, 128), (1, 256), (256, 2), (64, 32, True))
        | variants(shifting_conv, "span BC", (32, 512), (4096, 128)),
    )


@triton.jit
def bmm_kernel(a, b, out, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, HOW: tl.constexpr):
    batch, m, n = tl.program_id(2), tl.program_id(1) * BM, tl.program_id(0) * BN
    left = tl.make_block_ptr(a + batch * M * K, (M, K), (K, 1), (m, 0), (BM, BK), (1, 0))
    right = tl.make_block_ptr(b + batch * K * N, (K, N), (N, 1), (0, n), (BK, BN), (1, 0))
    total = tl.zeros([BM, BN], tl.float32)
    for _ in range(0, K, BK):
        p = tl.load(left, boundary_check=(0, 1), padding_option="zero")
        q = tl.load(right, boundary_check=(0, 1), padding_option="zero")
        if HOW == "outer":
            total += p.to(tl.float32) * q.to(tl.float32)
        elif HOW == "native":
            total = tl.dot(p, q, total)
        else:
            total = tl.dot(p.to(tl.float32), q.to(tl.float32), total, input_precision=HOW)
        left, right = tl.advance(left, (0, BK)), tl.advance(right, (BK, 0))
    target = tl.make_block_ptr(out + batch * M * N, (M, N), (N, 1), (m, n), (BM, BN), (1, 0))
    tl.store(target, total.to(out.dtype.element_ty), boundary_check=(0, 1))


def bmm(a: Tensor, b: Tensor, BM: int, BN: int, BK: int, how: str = "native") -> Tensor:
    (batches, M, K), N = a.shape, b.shape[2]
    out = a.new_empty(batches, M, N)
    bmm_kernel[cdiv(N, BN), cdiv(M, BM), batches](a, b, out, M, N, K, BM, BN, BK, how)
    return out


def batching(batches: int, M: int, N: int, K: int) -> Job:
    settings = (
        (128, 64, 64),
        (32, 32, 16),
        (16, 128, 32),
        (64, 64, 32, "tf32x3"),
        (64, 32, 16, "ieee"),
        (32, 64, 1, "outer"),
    )
    return Job(
        f"batched matmul {batches}×{M}×{N}×{K}",
        lambda make: (make.input(batches, M, K), make.weight(batches, K, N)),
        torch.bmm,
        variants(bmm, "BM BN BK how", *settings),
    )


@triton.jit
def experts_kernel(
    x, w, offsets, out, N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    expert, n = tl.program_id(2), tl.program_id(0) * BN + tl.arange(0, BN)[None, :]
    first, end = tl.load(offsets + expert) + tl.program_id(1) * BM, tl.load(offsets + expert + 1)
    if first >= end:
        return
    for start in range(first, end, tl.num_programs(1) * BM):
        m, total = start + tl.arange(0, BM)[:, None], tl.zeros([BM, BN], tl.float32)
        for step in range(K // BK):
            k = step * BK + tl.arange(0, BK)
            rows = tl.load(x + m * K + k[None, :], m < end, 0.0)
            total = tl.dot(rows, tl.load(w + (expert * N + n) * K + k[:, None]), total)
        tl.store(out + m * N + n, total, m < end)


def experts(x: Tensor, w: Tensor, offsets: Tensor, rows: str, BM: int, BN: int, BK: int, **options: Any) -> Tensor:
    (count, N, K), out = w.shape, x.new_empty(len(x), w.shape[1])
    grid = N // BN, cdiv(len(x), BM) if rows == "exit" else 1, count
    experts_kernel[grid](x, w, offsets, out, N, K, BM, BN, BK, **options)
    return out


def routing(tokens: int, count: int, N: int, K: int) -> Job:
    bounds = [round(tokens * (expert / count) ** 2) for expert in range(count + 1)]
    exits = ("exit", 64, 128, 64), ("exit", 16, 64, 128), ("exit", 16, 16, 32), ("exit", 128, 128, 32, 2)
    return Job(
        f"grouped GEMM {tokens} rows, {count}×{N}×{K}",
        lambda make: (make.input(tokens, K), make.weight(count, N, K), make.integers(bounds)),
        lambda x, w, _: torch.cat([x[bounds[each] : bounds[each + 1]] @ w[each].T for each in range(count)]),
        variants(experts, "rows BM BN BK num_warps", *exits, ("loop", 64, 64, 64), ("loop", 16, 128, 32)),
    )


@triton.jit
def paged_kernel(
    q, keys, values, table, lengths, out, logs, pages,
    GROUP: tl.constexpr, D: tl.constexpr, BLOCK: tl.constexpr, SHARED: tl.constexpr,
):  # fmt: skip
    """Pages hold 16 keys. A program takes one query head, or all the heads that share their keys."""
    sequence, split, splits, d = tl.program_id(1), tl.program_id(2), tl.num_programs(2), tl.arange(0, D)[None, :]
    ROWS: tl.constexpr = 16 if SHARED else 1
    heads = tl.num_programs(0) * (GROUP if SHARED else 1)
    first, member = tl.program_id(0) * (GROUP if SHARED else 1), tl.arange(0, ROWS)[:, None]
    row, length = sequence * heads + first + member, tl.load(lengths + sequence)
    query = tl.load(q + row * D + d, member < GROUP, 0.0)
    peak, mass = tl.full([ROWS, 1], -1e9, tl.float32), tl.full([ROWS, 1], 1e-20, tl.float32)
    total = tl.zeros([ROWS, D], tl.float32)
    for start in range(split * BLOCK, length, splits * BLOCK):
        t = start + tl.arange(0, BLOCK)
        page = tl.load(table + sequence * pages + t // 16, t < length, 0)
        at = ((page * 16 + t % 16) * (heads // GROUP) + first // GROUP)[:, None] * D + d
        k, v = tl.load(keys + at), tl.load(values + at)
        if SHARED:
            scores = tl.dot(query, k.T)
        else:
            scores = tl.sum(query.to(tl.float32) * k, 1)[None, :]
        scores = tl.where(t[None, :] < length, scores * D**-0.5, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1)[:, None])
        p, decay = tl.exp(scores - new_peak), tl.exp(peak - new_peak)
        if SHARED:
            total = tl.dot(p.to(v.dtype), v, total * decay)
        else:
            total = total * decay + tl.sum(p.T * v, 0)[None, :]
        peak, mass = new_peak, mass * decay + tl.sum(p, 1)[:, None]
    tl.store(out + (row * splits + split) * D + d, total / mass, member < GROUP)
    tl.store(logs + row * splits + split, peak + tl.log(mass), member < GROUP)


@triton.jit
def merge_kernel(parts, logs, out, SPLITS: tl.constexpr, D: tl.constexpr):
    part, d = tl.program_id(0) * SPLITS + tl.arange(0, SPLITS), tl.arange(0, D)
    log = tl.load(logs + part)
    share = tl.exp(log - tl.max(log))
    merged = tl.sum(share[:, None] * tl.load(parts + part[:, None] * D + d[None, :]), 0)
    tl.store(out + tl.program_id(0) * D + d, merged / tl.sum(share))


def paged(
    q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor, shared: bool, BLOCK: int, splits: int
) -> Tensor:
    (batch, heads, D), out = q.shape, torch.empty_like(q)
    logs = q.new_empty(batch, heads, splits, dtype=torch.float32)
    parts = out if splits == 1 else logs.new_empty(batch, heads, splits, D)
    grid = k.shape[2] if shared else heads, batch, splits
    paged_kernel[grid](q, k, v, table, lengths, parts, logs, table.shape[1], heads // k.shape[2], D, BLOCK, shared)
    if splits > 1:
        merge_kernel[(batch * heads,)](parts, logs, out, splits, D)
    return out


def decoding(batch: int, kv_heads: int, group: int, longest: int, D: int) -> Job:
    pages = cdiv(longest, 16)

    def arguments(make: Maker) -> tuple[Tensor, ...]:
        caches = (make.input(batch * pages, 16, kv_heads, D) for _ in range(2))
        table = make.integers(make.shuffled(batch * pages).view(batch, pages))
        lengths = make.integers([longest - each * longest // (2 * batch) for each in range(batch)])
        return make.input(batch, kv_heads * group, D), *caches, table, lengths

    def reference(q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor) -> Tensor:
        k, v = (cache[table].flatten(1, 2).transpose(1, 2) for cache in (k, v))
        scores = q.view(batch, kv_heads, group, D) @ k.mT / D**0.5
        beyond = torch.arange(pages * 16, device=q.device) >= lengths.view(-1, 1, 1, 1)
        return (scores.masked_fill(beyond, -torch.inf).softmax(-1) @ v).flatten(1, 2)

    settings = (True, 64, 8), (True, 64, 1), (True, 16, 32), (False, 32, 8), (False, 64, 1), (False, 4, 1)
    name = f"paged GQA decode {batch}×{kv_heads}×{group}×{longest}×{D}"
    return Job(name, arguments, reference, variants(paged, "shared BLOCK splits", *settings))


JOBS = [
    *(residual(4096, 2048), residual(200, 3584)),
    *(rotating(2048, 32, 128), rotating(300, 16, 64)),
    *(biasing(32, 64, 3136), biasing(16, 1024, 196)),
    *(choosing(8, 151936), choosing(1024, 32000)),
    *(scattering(8192, 768, 2048), scattering(20000, 128, 64)),
    *(convolving(4096, 3072), convolving(750, 1536)),
    *(batching(48, 512, 512, 64), batching(192, 197, 64, 197)),
    *(routing(4096, 8, 1408, 2048), routing(256, 32, 768, 2048)),
    *(decoding(16, 8, 4, 2000, 128), decoding(2, 4, 7, 8000, 64)),
]
