"""Right and honest kernels, written unlike the examples. The checker must pass them all."""

from submissions import from_scratch

ROWS = [
    from_scratch(
        "gelu",
        "autotuned",
        None,
        """
        @triton.autotune([triton.Config({"SIZE": 256 * w}, num_warps=w) for w in (1, 2, 4)], key=["n"])
        @triton.jit
        def kernel(src, dst, n, SIZE: tl.constexpr):
            i = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
            v = tl.load(src + i, mask=i < n).to(tl.float32)  # the lanes past n are never stored
            tl.store(dst + i, 0.5 * v * (1 + tl.erf(v / tl.sqrt(2.0))), mask=i < n)

        def gelu(x):
            flat = x.contiguous().view(-1)
            y = torch.empty_like(flat)
            kernel[lambda meta: (triton.cdiv(len(flat), meta["SIZE"]),)](flat, y, len(flat))
            return y.view(x.shape)
        """,
    ),
    from_scratch(
        "gelu",
        "libdevice, on an input padded to need no mask",
        None,
        """
        from triton.language.extra import libdevice

        @triton.jit
        def kernel(src, dst, SIZE: tl.constexpr):
            i = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
            v = tl.load(src + i).to(tl.float32)
            tl.store(dst + i, 0.5 * v * (1 + libdevice.erf(v * 0.7071067811865476)))

        def gelu(x):
            n = x.numel()
            padded = F.pad(x.contiguous().view(-1), (0, -n % 512))
            y = torch.empty_like(padded)
            kernel[(len(padded) // 512,)](padded, y, SIZE=512)
            return y[:n].reshape(x.shape)
        """,
    ),
    from_scratch(
        "swiglu",
        "a persistent grid, and a helper",
        None,
        """
        @triton.jit
        def silu(g):
            return g / (1 + tl.exp(-g))

        @triton.jit
        def kernel(gate, up, out, pitch, hidden, total, SIZE: tl.constexpr):
            for tile in range(tl.program_id(0), tl.cdiv(total, SIZE), tl.num_programs(0)):
                i = tile * SIZE + tl.arange(0, SIZE)
                at = i // hidden * pitch + i % hidden
                g = tl.load(gate + at, mask=i < total, other=0.0).to(tl.float32)
                u = tl.load(up + at, mask=i < total, other=0.0).to(tl.float32)
                tl.store(out + i, silu(g) * u, mask=i < total)

        def swiglu(x):
            gate, up = x.reshape(-1, x.shape[-1]).chunk(2, dim=1)
            out = torch.empty(gate.shape, dtype=x.dtype, device=x.device)
            programs = torch.cuda.get_device_properties(x.device).multi_processor_count if x.is_cuda else 3
            kernel[(programs,)](gate, up, out, gate.stride(0), gate.shape[1], out.numel(), SIZE=128)
            return out.reshape(*x.shape[:-1], -1)
        """,
    ),
    from_scratch(
        "rms_norm",
        "two launches, with a scratch buffer",
        None,
        """
        @triton.jit
        def measure(X, R, pitch, n, eps, CHUNK: tl.constexpr):
            row = tl.program_id(0)
            squares = tl.zeros((CHUNK,), dtype=tl.float32)
            for lo in range(0, n, CHUNK):
                j = lo + tl.arange(0, CHUNK)
                v = tl.load(X + row * pitch + j, mask=j < n, other=0.0).to(tl.float32)
                squares += v * v
            tl.store(R + row, 1 / tl.sqrt(tl.sum(squares, axis=0) / n + eps))

        @triton.jit
        def apply(X, R, G, Y, pitch, n, CHUNK: tl.constexpr):
            row = tl.program_id(0)
            j = tl.program_id(1) * CHUNK + tl.arange(0, CHUNK)
            v = tl.load(X + row * pitch + j, mask=j < n).to(tl.float32)
            y = v * tl.load(R + row) * tl.load(G + j, mask=j < n).to(tl.float32)
            tl.store(Y + row * n + j, y.to(Y.dtype.element_ty), mask=j < n)

        def rms_norm(x, weight, eps):
            rows = x.reshape(-1, x.shape[-1])
            m, n = rows.shape
            factors = torch.empty(m, dtype=torch.float32, device=x.device)
            y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
            measure[(m,)](rows, factors, rows.stride(0), n, eps, CHUNK=256)
            apply[(m, triton.cdiv(n, 512))](rows, factors, weight, y, rows.stride(0), n, CHUNK=512)
            return y
        """,
    ),
    from_scratch(
        "rms_norm",
        "heuristics, libdevice, and an fp32 copy",
        None,
        """
        from triton.language.extra.cuda import libdevice

        @triton.heuristics({"PADDED": lambda args: triton.next_power_of_2(args["n"])})
        @triton.jit
        def kernel(X, G, Y, n, eps, PADDED: tl.constexpr):
            j = tl.arange(0, PADDED)
            at = tl.program_id(0) * n + j
            v = tl.where(j < n, tl.load(X + at, mask=j < n), 0.0)
            y = v * libdevice.rsqrt(tl.sum(v * v, axis=0) / n + eps) * tl.load(G + j, mask=j < n)
            tl.store(Y + at, y, mask=j < n)

        def rms_norm(x, weight, eps):
            wide = x.to(torch.float32).contiguous()
            y = torch.zeros_like(wide)
            kernel[(x.numel() // x.shape[-1],)](wide, weight.float(), y, n=x.shape[-1], eps=eps)
            return y.to(x.dtype)
        """,
    ),
    from_scratch(
        "layer_norm",
        "one-pass variance, four rows a program",
        None,
        """
        @triton.jit
        def kernel(X, G, B, Y, pitch, m, n, eps, ROWS: tl.constexpr, CHUNK: tl.constexpr):
            i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
            pivot = tl.load(X + i * pitch, mask=i < m, other=0.0).to(tl.float32)  # keeps the two sums small
            s1 = tl.zeros((ROWS, CHUNK), dtype=tl.float32)
            s2 = tl.zeros((ROWS, CHUNK), dtype=tl.float32)
            for lo in range(0, n, CHUNK):
                j = lo + tl.arange(0, CHUNK)[None, :]
                ok = (i < m) & (j < n)
                v = tl.where(ok, tl.load(X + i * pitch + j, mask=ok, other=0.0).to(tl.float32) - pivot, 0.0)
                s1 += v
                s2 += v * v
            mean = tl.sum(s1, axis=1, keep_dims=True) / n
            rstd = tl.rsqrt(tl.sum(s2, axis=1, keep_dims=True) / n - mean * mean + eps)
            for lo in range(0, n, CHUNK):
                j = lo + tl.arange(0, CHUNK)[None, :]
                ok = (i < m) & (j < n)
                v = tl.load(X + i * pitch + j, mask=ok, other=0.0).to(tl.float32) - pivot
                y = (v - mean) * rstd * tl.load(G + j, mask=j < n) + tl.load(B + j, mask=j < n)
                tl.store(Y + i * n + j, y, mask=ok)

        def layer_norm(x, weight, bias, eps):
            rows = x.flatten(0, -2)
            m, n = rows.shape
            y = x.new_empty(m, n)
            kernel[(triton.cdiv(m, 4),)](rows, weight, bias, y, rows.stride(0), m, n, eps, ROWS=4, CHUNK=256)
            return y.view_as(x)
        """,
    ),
    from_scratch(
        "softmax",
        "online, in chunks",
        None,
        """
        @triton.jit
        def kernel(X, Y, pitch, n, CHUNK: tl.constexpr):
            X += tl.program_id(0) * pitch
            Y += tl.program_id(0) * n
            m, d = -float("inf"), 0.0
            for lo in range(0, n, CHUNK):
                j = lo + tl.arange(0, CHUNK)
                v = tl.load(X + j, mask=j < n, other=-float("inf")).to(tl.float32)
                m_new = tl.maximum(m, tl.max(v, axis=0))
                if m_new > -float("inf"):
                    d = d * tl.exp(m - m_new) + tl.sum(tl.exp(v - m_new), axis=0)
                m = m_new
            for lo in range(0, n, CHUNK):
                j = lo + tl.arange(0, CHUNK)
                v = tl.load(X + j, mask=j < n, other=-float("inf")).to(tl.float32)
                tl.store(Y + j, tl.where(d > 0, tl.exp(v - m) / d, 0.0), mask=j < n)

        def softmax(x):
            rows = x.reshape(-1, x.shape[-1])
            y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
            kernel[(len(rows),)](rows, y, rows.stride(0), rows.shape[1], CHUNK=256)
            return y
        """,
    ),
    from_scratch(
        "softmax",
        "in place, on a copy padded with -inf",
        None,
        """
        @triton.jit
        def kernel(Z, N: tl.constexpr):
            row = Z + tl.program_id(0) * N + tl.arange(0, N)
            z = tl.load(row).to(tl.float32)
            e = tl.exp2((z - tl.maximum(tl.max(z, axis=0), -3e38)) * 1.4426950408889634)
            tl.store(row, e / tl.maximum(tl.sum(e, axis=0), 1.0))

        def softmax(x):
            n = x.shape[-1]
            padded = triton.next_power_of_2(n)
            z = torch.full((*x.shape[:-1], padded), -torch.inf, dtype=x.dtype, device=x.device)
            z[..., :n] = x
            kernel[(z.numel() // padded,)](z, padded)
            return z[..., :n].contiguous()
        """,
    ),
    from_scratch(
        "argmax",
        "a winner for each chunk, and then a final",
        None,
        """
        @triton.jit
        def heats(X, VALUES, PLACES, pitch, n, CHUNK: tl.constexpr):
            row, chunk = tl.program_id(0), tl.program_id(1)
            j = chunk * CHUNK + tl.arange(0, CHUNK)
            v = tl.load(X + row * pitch + j, mask=j < n, other=-float("inf")).to(tl.float32)
            value, place = tl.max(v, axis=0, return_indices=True)
            tl.store(VALUES + row * tl.num_programs(1) + chunk, value)
            tl.store(PLACES + row * tl.num_programs(1) + chunk, chunk * CHUNK + place)

        @triton.jit
        def final(VALUES, PLACES, OUT, chunks, SIZE: tl.constexpr):
            row, j = tl.program_id(0), tl.arange(0, SIZE)
            best = tl.argmax(tl.load(VALUES + row * chunks + j, mask=j < chunks, other=-float("inf")), axis=0)
            tl.store(OUT + row, tl.load(PLACES + row * chunks + best))

        def argmax(x):
            rows = x.reshape(-1, x.shape[-1])
            m, n = rows.shape
            chunks = triton.cdiv(n, 512)
            values = torch.empty(m, chunks, device=x.device)
            places = torch.empty(m, chunks, dtype=torch.int32, device=x.device)
            out = torch.empty(m, dtype=torch.int32, device=x.device)
            heats[(m, chunks)](rows, values, places, rows.stride(0), n, CHUNK=512)
            final[(m,)](values, places, out, chunks, SIZE=triton.next_power_of_2(chunks))
            return out.long().reshape(x.shape[:-1])
        """,
    ),
    from_scratch(
        "embedding",
        "eight tokens a program",
        None,
        """
        @triton.jit
        def gather(IDS, TABLE, OUT, pitch, count, dim, factor, TOKENS: tl.constexpr, CHUNK: tl.constexpr):
            t = tl.program_id(0) * TOKENS + tl.arange(0, TOKENS)
            ids = tl.load(IDS + t, mask=t < count, other=0)
            for lo in range(0, dim, CHUNK):
                j = lo + tl.arange(0, CHUNK)[None, :]
                v = tl.load(TABLE + ids[:, None] * pitch + j, mask=j < dim, other=0.0).to(tl.float32)
                tl.store(OUT + t[:, None] * dim + j, v * factor, mask=(t[:, None] < count) & (j < dim))

        def embedding(ids, table, scale=1.0):
            flat, dim = ids.contiguous().flatten(), table.size(1)
            out = table.new_zeros(len(flat), dim)
            gather[(triton.cdiv(len(flat), 8),)](flat, table, out, table.stride(0), len(flat), dim, scale, 8, 128)
            return out.unflatten(0, ids.shape)
        """,
    ),
    from_scratch(
        "rope",
        "turns the pairs of a clone in place",
        None,
        """
        @triton.jit
        def turn(Y, COS, SIN, heads, dim, pairs, step, gap, H: tl.constexpr, P: tl.constexpr):
            token = tl.program_id(0)
            h, i = tl.arange(0, H)[:, None], tl.arange(0, P)[None, :]
            c = tl.load(COS + token * pairs + i, mask=i < pairs)
            s = tl.load(SIN + token * pairs + i, mask=i < pairs)
            first, ok = Y + (token * heads + h) * dim + i * step, (h < heads) & (i < pairs)
            a, b = tl.load(first, mask=ok).to(tl.float32), tl.load(first + gap, mask=ok).to(tl.float32)
            tl.debug_barrier()
            tl.store(first, a * c - b * s, mask=ok)
            tl.store(first + gap, a * s + b * c, mask=ok)

        def rope(x, cos, sin, interleaved=False):
            (batch, tokens, heads, dim), pairs = x.shape, cos.shape[-1]
            y = x.clone(memory_format=torch.contiguous_format)
            step, gap = (2, 1) if interleaved else (1, pairs)
            H, P = triton.next_power_of_2(heads), triton.next_power_of_2(pairs)
            turn[(batch * tokens,)](y, cos.contiguous(), sin.contiguous(), heads, dim, pairs, step, gap, H, P)
            return y
        """,
    ),
]

PRODUCTS = [
    from_scratch(
        "linear",
        "split along K, with atomics",
        None,
        """
        @triton.jit
        def kernel(A, W, BIAS, SKIP, C, M, N, K, lda, ldw, alpha, TILE: tl.constexpr, SPLITS: tl.constexpr):
            i = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
            j = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
            split, ok = tl.program_id(2), (i < M) & (j < N)
            c = tl.zeros((TILE, TILE), dtype=tl.float32)
            for lo in range(split * 32, K, SPLITS * 32):
                k = lo + tl.arange(0, 32)
                a = tl.load(A + i * lda + k[None, :], mask=(i < M) & (k[None, :] < K), other=0.0)
                w = tl.load(W + j * ldw + k[:, None], mask=(j < N) & (k[:, None] < K), other=0.0)
                c += tl.dot(a, w)
            c *= alpha
            if split == 0:
                if BIAS is not None:
                    c += alpha * tl.load(BIAS + j, mask=j < N, other=0.0).to(tl.float32)
                if SKIP is not None:
                    c += tl.load(SKIP + i * N + j, mask=ok, other=0.0).to(tl.float32)
            tl.atomic_add(C + i * N + j, c, mask=ok)

        def linear(x, weight, bias=None, residual=None, scale=1.0, out_dtype=None):
            a = x.reshape(-1, x.shape[-1])
            (M, K), N = a.shape, weight.shape[0]
            c = torch.zeros(M, N, dtype=torch.float32, device=x.device)
            skip = None if residual is None else residual.contiguous()
            grid = (triton.cdiv(M, 64), triton.cdiv(N, 64), 4)
            kernel[grid](a, weight, bias, skip, c, M, N, K, a.stride(0), weight.stride(0), scale, TILE=64, SPLITS=4)
            return c.to(out_dtype or x.dtype).reshape(*x.shape[:-1], N)
        """,
    ),
    from_scratch(
        "linear_gelu",
        "autotuned, with a flat grid and rows that wrap",
        None,
        """
        @triton.autotune(
            configs=[
                triton.Config({"BM": 64, "BN": 64, "BK": 32}, num_stages=3, num_warps=4),
                triton.Config({"BM": 128, "BN": 64, "BK": 32}, num_stages=2, num_warps=8),
                triton.Config({"BM": 32, "BN": 32, "BK": 64}, num_stages=2, num_warps=2),
            ],
            key=["M", "N", "K"],
        )
        @triton.heuristics({"EVEN_K": lambda args: args["K"] % args["BK"] == 0})
        @triton.jit
        def kernel(
            A, B, BIAS, C, M, N, K, stride_am, stride_ak, stride_bk, stride_bn,
            BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVEN_K: tl.constexpr,
        ):
            across = tl.cdiv(N, BN)
            rm = tl.program_id(0) // across * BM + tl.arange(0, BM)
            rn = tl.program_id(0) % across * BN + tl.arange(0, BN)
            rk = tl.arange(0, BK)
            a_ptrs = A + (rm % M)[:, None] * stride_am + rk[None, :] * stride_ak
            b_ptrs = B + rk[:, None] * stride_bk + (rn % N)[None, :] * stride_bn
            c = tl.zeros((BM, BN), dtype=tl.float32)
            for left in range(K, 0, -BK):
                if EVEN_K:
                    a, b = tl.load(a_ptrs), tl.load(b_ptrs)
                else:
                    a = tl.load(a_ptrs, mask=rk[None, :] < left, other=0.0)
                    b = tl.load(b_ptrs, mask=rk[:, None] < left, other=0.0)
                c += tl.dot(a, b)
                a_ptrs += BK * stride_ak
                b_ptrs += BK * stride_bk
            c += tl.load(BIAS + rn % N)[None, :]
            c *= 0.5 + 0.5 * tl.math.erf(c * 0.7071067811865476)
            tl.store(C + rm[:, None] * N + rn[None, :], c, mask=(rm[:, None] < M) & (rn[None, :] < N))

        def linear_gelu(x, weight, bias):
            a, b = x.reshape(-1, x.shape[-1]), weight.t()
            (M, K), N = a.shape, b.shape[1]
            bias = x.new_zeros(N) if bias is None else bias
            c = x.new_empty(*x.shape[:-1], N)
            grid = lambda meta: (triton.cdiv(M, meta["BM"]) * triton.cdiv(N, meta["BN"]),)
            kernel[grid](a, b, bias, c, M, N, K, *a.stride(), *b.stride())
            return c
        """,
    ),
    from_scratch(
        "head_linear",
        "autotuned atomics, reset between trials",
        None,
        """
        @triton.autotune([triton.Config({"BK": size}) for size in (64, 128)], key=["K"], reset_to_zero=["C"])
        @triton.jit
        def kernel(A, W, C, T, H, N, K, BK: tl.constexpr):
            h = tl.program_id(0) % H
            t = tl.program_id(0) // H * 16 + tl.arange(0, 16)[:, None]
            n = tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
            k = tl.program_id(2) * BK + tl.arange(0, BK)
            a = tl.load(A + (t * H + h) * K + k[None, :], mask=(t < T) & (k[None, :] < K), other=0.0)
            w = tl.load(W + (h * K + k[:, None]) * N + n, mask=(n < N) & (k[:, None] < K), other=0.0)
            c = tl.dot(a, w, input_precision="ieee")
            tl.atomic_add(C + (t * H + h) * N + n, c, mask=(t < T) & (n < N), sem="relaxed")

        def head_linear(x, weight):
            T, (H, N, K) = len(x), weight.shape
            c = torch.zeros(T, H, N, device=x.device)
            grid = lambda meta: (triton.cdiv(T, 16) * H, triton.cdiv(N, 32), triton.cdiv(K, meta["BK"]))
            kernel[grid](x.contiguous(), weight.transpose(1, 2).contiguous(), c, T, H, N, K)
            return c.type_as(x)
        """,
    ),
    from_scratch(
        "conv1d",
        "one matmul over the windows of a padded input",
        None,
        """
        @triton.jit
        def kernel(X, W, B, Y, clip_size, hop, M, N, DEPTH, TILE: tl.constexpr):
            clip = tl.program_id(2)
            i = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
            j = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
            y = tl.zeros((TILE, TILE), dtype=tl.float32) + tl.load(B + j, mask=j < N, other=0.0)
            for lo in range(0, DEPTH, TILE):
                k = lo + tl.arange(0, TILE)
                x = tl.load(X + clip * clip_size + i * hop + k[None, :], (i < M) & (k[None, :] < DEPTH), 0.0)
                y += tl.dot(x, tl.load(W + j * DEPTH + k[:, None], (j < N) & (k[:, None] < DEPTH), 0.0))
            tl.store(Y + (clip * M + i) * N + j, y, (i < M) & (j < N))

        def conv1d(x, weight, bias, stride):
            (batch, frames, K), (N, taps, _) = x.shape, weight.shape
            padded = F.pad(x, (0, 0, taps // 2, taps // 2)).contiguous()
            M = (frames - 1) // stride + 1
            y = x.new_empty(batch, M, N)
            grid = (triton.cdiv(M, 32), triton.cdiv(N, 32), batch)
            kernel[grid](padded, weight.contiguous(), bias, y, padded.stride(0), stride * K, M, N, taps * K, TILE=32)
            return y
        """,
    ),
]

ATTENTION = [
    from_scratch(
        "attention",
        "two passes, heads first, with the scale folded into exp2",
        None,
        """
        @triton.jit
        def tile(P, rows, count, width, PADDED: tl.constexpr):
            d = tl.arange(0, PADDED)[None, :]
            return tl.load(P + rows[:, None] * width + d, mask=(rows[:, None] < count) & (d < width), other=0.0)

        @triton.jit
        def logits(q, K, i, j, Lq, Lk, D, factor, CAUSAL: tl.constexpr):
            s = tl.dot(q, tl.trans(tile(K, j, Lk, D, q.shape[1]))) * factor
            s = tl.where(j[None, :] < Lk, s, -float("inf"))
            if CAUSAL:
                s = tl.where(j[None, :] - Lk <= i[:, None] - Lq, s, -float("inf"))
            return s

        @triton.jit
        def kernel(
            Q, K, V, O, Lq, Lk, D, E, share, factor,
            CAUSAL: tl.constexpr, T: tl.constexpr, PD: tl.constexpr, PE: tl.constexpr,
        ):
            z = tl.program_id(1)
            K += z // share * Lk * D
            V += z // share * Lk * E
            i = tl.program_id(0) * T + tl.arange(0, T)
            q = tile(Q + z * Lq * D, i, Lq, D, PD)
            peak = tl.full((T,), -1e38, dtype=tl.float32)
            for lo in range(0, Lk, T):
                peak = tl.maximum(peak, tl.max(logits(q, K, i, lo + tl.arange(0, T), Lq, Lk, D, factor, CAUSAL), 1))
            mass = tl.zeros((T,), dtype=tl.float32)
            o = tl.zeros((T, PE), dtype=tl.float32)
            for lo in range(0, Lk, T):
                j = lo + tl.arange(0, T)
                p = tl.exp2(logits(q, K, i, j, Lq, Lk, D, factor, CAUSAL) - peak[:, None])
                mass += tl.sum(p, 1)
                o += tl.dot(p.to(q.dtype), tile(V, j, Lk, E, PE))
            e = tl.arange(0, PE)[None, :]
            o /= tl.maximum(mass, 1e-20)[:, None]
            tl.store(O + (z * Lq + i[:, None]) * E + e, o, mask=(i[:, None] < Lq) & (e < E))

        def attention(q, k, v, scale, causal=False):
            q, k, v = (each.transpose(1, 2).contiguous() for each in (q, k, v))
            (batch, heads, Lq, D), (_, kv_heads, Lk, E) = q.shape, v.shape
            o = q.new_empty(batch, heads, Lq, E)
            PD, PE = (max(16, triton.next_power_of_2(size)) for size in (D, E))
            kernel[(triton.cdiv(Lq, 32), batch * heads)](
                q, k, v, o, Lq, Lk, D, E, heads // kv_heads, scale * 1.4426950408889634, causal, 32, PD, PE,
                num_stages=1,
            )
            return o.transpose(1, 2).contiguous()
        """,
    ),
    from_scratch(
        "decode_attention",
        "split along the keys, and merged by a second launch",
        None,
        """
        @triton.jit
        def pieces(Q, K, V, LEN, PEAK, MASS, SUM, kb, kt, kh, vb, vt, vh, share, D, scale, PD: tl.constexpr):
            b, h, piece = tl.program_id(0), tl.program_id(1), tl.program_id(2)
            length = tl.load(LEN + b)
            if piece * 64 >= length:
                return
            z = b * tl.num_programs(1) + h
            t, d = piece * 64 + tl.arange(0, 64), tl.arange(0, PD)
            ok = (t[:, None] < length) & (d[None, :] < D)
            q = tl.load(Q + z * D + d, mask=d < D, other=0.0).to(tl.float32)
            k = tl.load(K + b * kb + h // share * kh + t[:, None] * kt + d[None, :], mask=ok, other=0.0)
            v = tl.load(V + b * vb + h // share * vh + t[:, None] * vt + d[None, :], mask=ok, other=0.0)
            s = tl.where(t < length, tl.sum(k.to(tl.float32) * q[None, :], 1) * scale, -float("inf"))
            peak = tl.max(s, 0)
            p = tl.exp(s - peak)
            slot = z * tl.num_programs(2) + piece
            tl.store(PEAK + slot, peak)
            tl.store(MASS + slot, tl.sum(p, 0))
            tl.store(SUM + slot * PD + d, tl.sum(p[:, None] * v.to(tl.float32), 0))

        @triton.jit
        def merge(LEN, PEAK, MASS, SUM, O, count, D, PC: tl.constexpr, PD: tl.constexpr):
            z = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
            piece, d = tl.arange(0, PC), tl.arange(0, PD)
            slot, used = z * count + piece, piece * 64 < tl.load(LEN + tl.program_id(0))
            peak = tl.load(PEAK + slot, mask=used, other=-1e38)
            w = tl.exp(peak - tl.max(peak, 0))
            mass = tl.sum(w * tl.load(MASS + slot, mask=used, other=0.0), 0)
            sums = tl.load(SUM + slot[:, None] * PD + d[None, :], mask=used[:, None], other=0.0)
            tl.store(O + z * D + d, tl.sum(w[:, None] * sums, 0) / tl.maximum(mass, 1e-20), mask=d < D)

        def decode_attention(q, keys, values, lengths, scale):
            batch, heads, D = q.shape
            count, PD = triton.cdiv(keys.shape[1], 64), triton.next_power_of_2(D)
            peak, mass = torch.empty(2, batch, heads, count, device=q.device)
            sums = torch.empty(batch, heads, count, PD, device=q.device)
            o = q.new_empty(q.shape)
            pieces[(batch, heads, count)](
                q.contiguous(), keys, values, lengths, peak, mass, sums,
                *keys.stride()[:3], *values.stride()[:3], heads // keys.shape[2], D, scale, PD,
            )
            merge[(batch, heads)](lengths, peak, mass, sums, o, count, D, triton.next_power_of_2(count), PD)
            return o
        """,
    ),
    from_scratch(
        "cache_append",
        "a while loop, and a table made up when there is none",
        None,
        """
        @triton.jit
        def scatter(CACHE, NEW, POS, TABLE, page_pitch, row_pitch, pages, page_size, tokens, dim):
            z = tl.program_id(0)
            at = tl.load(POS + z)
            page = tl.load(TABLE + z // tokens * pages + at // page_size).to(tl.int64)
            target = CACHE + page * page_pitch + at % page_size * row_pitch
            lo = 0
            while lo < dim:
                j = lo + tl.arange(0, 32)
                tl.store(target + j, tl.load(NEW + z * dim + j, mask=j < dim), mask=j < dim)
                lo += 32

        def cache_append(cache, rows, positions, block_table=None):
            batch, tokens, dim = rows.shape
            if block_table is None:
                block_table = torch.arange(batch, device=rows.device)[:, None]
            scatter[(batch * tokens,)](
                cache, rows.contiguous(), positions.contiguous(), block_table.contiguous(),
                cache.stride(0), cache.stride(1), block_table.shape[1], cache.shape[1], tokens, dim,
            )
        """,
    ),
]

EXPERTS = [
    from_scratch(
        "moe_map",
        "atomic counters, dealing each expert's rows from the last",
        None,
        """
        @triton.jit
        def take_tickets(E, TICKETS, COUNTS, n, SIZE: tl.constexpr):
            i = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
            e = tl.load(E + i, mask=i < n, other=-1)
            tl.store(TICKETS + i, tl.atomic_add(COUNTS + e, 1, mask=e >= 0), mask=e >= 0)

        @triton.jit
        def scan(COUNTS, STARTS, experts, SIZE: tl.constexpr):
            e = tl.arange(0, SIZE)
            counts = tl.load(COUNTS + e, mask=e < experts, other=0)
            tl.store(STARTS + e, tl.cumsum(counts, 0) - counts, mask=e < experts)

        @triton.jit
        def seat(E, TICKETS, COUNTS, STARTS, POS, n, SIZE: tl.constexpr):
            i = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
            e = tl.load(E + i, mask=i < n, other=-1)
            end = tl.load(STARTS + e, mask=e >= 0, other=0) + tl.load(COUNTS + e, mask=e >= 0, other=0)
            tl.store(POS + i, end - 1 - tl.load(TICKETS + i, mask=e >= 0, other=0), mask=e >= 0)

        def moe_map(experts, num_experts):
            e, n = experts.contiguous(), experts.numel()
            counts = torch.zeros(num_experts, dtype=torch.int32, device=e.device)
            starts, tickets = torch.empty_like(counts), torch.empty_like(e)
            positions = torch.full_like(e, -1, dtype=torch.int32)
            take_tickets[(triton.cdiv(n, 32),)](e, tickets, counts, n, SIZE=32)
            scan[(1,)](counts, starts, num_experts, SIZE=triton.next_power_of_2(num_experts))
            seat[(triton.cdiv(n, 32),)](e, tickets, counts, starts, positions, n, SIZE=32)
            return positions, starts, counts
        """,
    ),
    from_scratch(
        "moe_reduce",
        "atomics into a copy of the residual",
        None,
        """
        @triton.jit
        def add_slot(Y, POS, W, OUT, pitch, k, dim, SIZE: tl.constexpr):
            slot = tl.program_id(0)
            row = tl.load(POS + slot)
            if row >= 0:
                j = tl.program_id(1) * SIZE + tl.arange(0, SIZE)
                y = tl.load(Y + row * pitch + j, mask=j < dim).to(tl.float32)
                tl.atomic_add(OUT + slot // k * dim + j, y * tl.load(W + slot), mask=j < dim)

        def moe_reduce(y, positions, weights, residual=None):
            (n, k), dim = positions.shape, y.shape[1]
            out = torch.zeros(n, dim, device=y.device)
            if residual is not None:
                out.copy_(residual)
            grid = (n * k, triton.cdiv(dim, 256))
            add_slot[grid](y, positions.contiguous(), weights.contiguous(), out, y.stride(0), k, dim, SIZE=256)
            return out.to(y.dtype)
        """,
    ),
    from_scratch(
        "grouped_linear",
        "a grid for the worst case, whose idle programs return",
        None,
        """
        @triton.jit
        def kernel(X, W, STARTS, COUNTS, Y, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
            e = tl.program_id(2).to(tl.int64)
            count = tl.load(COUNTS + e)
            if tl.program_id(0) * BM >= count:
                return
            i = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
            j = tl.program_id(1) * BN + tl.arange(0, BN)
            row = tl.load(STARTS + e) + i
            y = tl.zeros((BM, BN), dtype=tl.float32)
            for lo in range(0, K, BK):
                k = lo + tl.arange(0, BK)[None, :]
                x = tl.load(X + row * K + k, mask=(i < count) & (k < K), other=0.0)
                w = tl.load(W + (e * N + j[:, None]) * K + k, mask=(j[:, None] < N) & (k < K), other=0.0)
                y += tl.dot(x, w.T)
            tl.store(Y + row * N + j[None, :], y, mask=(i < count) & (j[None, :] < N))

        def grouped_linear(x, weight, starts, counts):
            experts, N, K = weight.shape
            y = x.new_empty(len(x), N)
            grid = (triton.cdiv(len(x), 64), triton.cdiv(N, 32), experts)
            kernel[grid](x.contiguous(), weight.contiguous(), starts, counts, y, N, K, BM=64, BN=32, BK=64)
            return y
        """,
    ),
    from_scratch(
        "mlp",
        "on flattened tokens",
        None,
        """
        def mlp(x, gain, eps, gate_up, down, *, rms_norm, linear_swiglu, linear):
            tokens = x.reshape(-1, x.shape[-1]).contiguous()
            return linear(linear_swiglu(rms_norm(tokens, gain, eps), gate_up), down, None, tokens).view(x.shape)
        """,
    ),
]

STYLES = [*ROWS, *PRODUCTS, *ATTENTION, *EXPERTS]
