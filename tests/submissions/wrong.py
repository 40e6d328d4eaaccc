"""Kernels with one beginner's mistake each. Where `mistake` is None it has no name, and the checker must not guess."""

from submissions import from_example, from_scratch

ADDRESSES = [
    from_example("gelu", "loads past the end", "no load mask", {"offsets, mask=inside, other=0.0)": "offsets)"}),
    from_example(
        "rms_norm",
        "loads a whole block of the gain",
        "no load mask",
        {"weight_ptr + columns, mask=inside, other=0.0": "weight_ptr + columns"},
    ),
    from_example(
        "linear", "masks x along K alone", "no load mask", {"mask=(m < M) & (k[None, :] < K)": "mask=k[None, :] < K"}
    ),
    from_example(
        "conv1d", "reads before the first frame", "no load mask", {"(frame >= 0) & (frame < frames)": "frame < frames"}
    ),
    from_example("swiglu", "stores whole blocks", "no store mask", {"* up, mask=inside)": "* up)"}),
    from_example("head_linear", "stores whole tiles", "no store mask", {"acc, mask=(m < M) & (n < N))": "acc)"}),
    from_example("moe_expand", "stores dropped slots", "no store mask", {"mask=inside & (row >= 0)": "mask=inside"}),
    from_example(
        "linear_gelu",
        "drops the last columns",
        "grid rounded down",
        {'triton.cdiv(N, meta["BLOCK_N"])': 'N // meta["BLOCK_N"]'},
    ),
    from_example(
        "embedding",
        "drops the last block",
        "grid rounded down",
        {'triton.cdiv(width, meta["BLOCK"])': 'width // meta["BLOCK"]'},
    ),
    from_example("swiglu", "every program takes block 0", "no program offset", {"tl.program_id(1) * BLOCK + ": ""}),
    from_example(
        "linear",
        "every program takes the first rows",
        "no program offset",
        {"tl.program_id(0).to(tl.int64) * BLOCK_M + ": ""},
    ),
    from_example("rms_norm", "steps by the width", "contiguity assumed", {"row * row_stride": "row * width"}),
    from_example("linear_swiglu", "steps by K", "contiguity assumed", {"m * x_stride": "m * K"}),
    from_example(
        "cache_append",
        "steps through the rows by their width",
        "contiguity assumed",
        {"token * rows_strides[1]": "token * width"},
    ),
    from_example(
        "linear",
        "reads the weight as [K, N]",
        "strides swapped",
        {"n * weight_stride + k[:, None]": "n + k[:, None] * weight_stride"},
    ),
    from_example(
        "grouped_linear",
        "reads each weight as [K, N]",
        "strides swapped",
        {
            "n * weight_strides[1]": "n * weight_strides[2]",
            "w_ptrs + k[:, None],": "w_ptrs + k[:, None] * weight_strides[1],",
        },
    ),
    from_example(
        "layer_norm", "has one block of 1024", "row wider than BLOCK", {"BLOCK=block_for(width)": "BLOCK=1024"}
    ),
    from_example(
        "moe_map",
        "has every expert write every position",
        "race",
        {"tl.cumsum(mine) - 1, mask=choice == expert)": "tl.cumsum(mine) - 1, mask=choice >= 0)"},
    ),
    from_scratch(
        "gelu",
        "launches n // 128 programs",
        "grid rounded down",
        """
        @triton.jit
        def kernel(src, dst, n, BLOCK_SIZE: tl.constexpr):
            idx = tl.program_id(axis=0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
            v = tl.load(src + idx, mask=idx < n, other=0.0).to(tl.float32)
            tl.store(dst + idx, 0.5 * v * (1.0 + tl.erf(v / 1.4142135623730951)), mask=idx < n)

        def gelu(x):
            x = x.contiguous()
            y = torch.empty_like(x)
            kernel[(x.numel() // 128,)](x, y, x.numel(), BLOCK_SIZE=128)
            return y
        """,
    ),
    from_scratch(
        "gelu",
        "never uses its pid",
        "no program offset",
        """
        @triton.jit
        def gelu_fwd(X, Y, n_elements, BS: tl.constexpr):
            pid = tl.program_id(0)
            offs = tl.arange(0, BS)
            ok = offs < n_elements
            a = tl.load(X + offs, mask=ok, other=0.0).to(tl.float32)
            tl.store(Y + offs, a * (0.5 + 0.5 * tl.erf(a * 0.70710678118)), mask=ok)

        def gelu(x):
            flat = x.contiguous().view(-1)
            result = torch.empty_like(flat)
            gelu_fwd[(triton.cdiv(len(flat), 256),)](flat, result, len(flat), 256)
            return result.view(x.shape)
        """,
    ),
    from_scratch(
        "softmax",
        "has one block of 512",
        "row wider than BLOCK",
        """
        @triton.jit
        def row_softmax(inp, outp, stride, n_cols, SIZE: tl.constexpr):
            r = tl.program_id(0)
            c = tl.arange(0, SIZE)
            z = tl.load(inp + r * stride + c, mask=c < n_cols, other=-float("inf")).to(tl.float32)
            e = tl.exp(z - tl.max(z, axis=0))
            tl.store(outp + r * n_cols + c, e / tl.sum(e, axis=0), mask=c < n_cols)

        def softmax(x):
            x2 = x.reshape(-1, x.shape[-1])
            y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
            row_softmax[(x2.shape[0],)](x2, y, x2.stride(0), x2.shape[1], SIZE=512)
            return y
        """,
    ),
    from_scratch(
        "swiglu",
        "takes x as it lies",
        "contiguity assumed",
        """
        @triton.jit
        def glu(X, Y, H, TILE: tl.constexpr):
            r = tl.program_id(0)
            c = tl.program_id(1) * TILE + tl.arange(0, TILE)
            g = tl.load(X + r * 2 * H + c, mask=c < H, other=0.0).to(tl.float32)
            u = tl.load(X + r * 2 * H + H + c, mask=c < H, other=0.0).to(tl.float32)
            tl.store(Y + r * H + c, g * tl.sigmoid(g) * u, mask=c < H)

        def swiglu(x):
            H = x.shape[-1] // 2
            y = torch.empty((*x.shape[:-1], H), dtype=x.dtype, device=x.device)
            glu[(y.numel() // H, triton.cdiv(H, 64))](x, y, H, TILE=64)
            return y
        """,
    ),
    from_scratch(
        "moe_reduce",
        "adds each slot from its own program",
        "race",
        """
        @triton.jit
        def combine(Y, POS, W, OUT, y_row, k, d, CHUNK: tl.constexpr):
            t, s = tl.program_id(0), tl.program_id(1)
            c = tl.program_id(2) * CHUNK + tl.arange(0, CHUNK)
            p = tl.load(POS + t * k + s)
            part = tl.load(W + t * k + s) * tl.load(Y + p * y_row + c, mask=(c < d) & (p >= 0), other=0.0)
            so_far = tl.load(OUT + t * d + c, mask=c < d, other=0.0)
            tl.store(OUT + t * d + c, so_far + part, mask=c < d)

        def moe_reduce(y, positions, weights, residual=None):
            (n, k), d = positions.shape, y.shape[1]
            out = torch.zeros(n, d, dtype=torch.float32, device=y.device)
            if residual is not None:
                out.copy_(residual)
            grid = (n, k, triton.cdiv(d, 128))
            combine[grid](y, positions.contiguous(), weights.contiguous(), out, y.stride(0), k, d, CHUNK=128)
            return out.to(y.dtype)
        """,
    ),
]

PADDING = [
    from_example("softmax", "pads with zeros", "padding counted", {'other=float("-inf")': "other=0.0"}),
    from_example("argmax", "pads with zeros", "padding counted", {'other=float("-inf")': "other=0.0"}),
    from_example(
        "layer_norm",
        "centres the padding too",
        "padding counted",
        {"tl.where(inside, x - tl.sum(x) / width, 0.0)": "x - tl.sum(x) / width"},
    ),
    from_example(
        "decode_attention",
        "scores the keys past the length",
        "padding counted",
        {"tl.where(n < length, ": "", ' * scale, float("-inf"))': " * scale"},
    ),
    from_example(
        "rms_norm", "averages over the block", "divided by BLOCK", {"tl.sum(x * x) / width": "tl.sum(x * x) / BLOCK"}
    ),
    from_example(
        "layer_norm",
        "takes the variance over the block",
        "divided by BLOCK",
        {"tl.sum(centred * centred) / width": "tl.sum(centred * centred) / BLOCK"},
    ),
    from_example(
        "rms_norm",
        "sums lanes that were never loaded",
        "load without other",
        {"row_stride + columns, mask=inside, other=0.0": "row_stride + columns, mask=inside"},
    ),
    from_example(
        "head_linear",
        "multiplies lanes that were never loaded",
        "load without other",
        {"(k[None, :] < K), other=0.0": "(k[None, :] < K)", "(k[:, None] < K), other=0.0": "(k[:, None] < K)"},
    ),
    from_example(
        "linear_gelu",
        "joins two masks with and",
        "and for &",
        {"y, mask=(m < M) & (n < N)": "y, mask=(m < M) and (n < N)"},
    ),
    from_example("attention", "joins two conditions with and", "and for &", {"seen = seen & (": "seen = seen and ("}),
    from_scratch(
        "rms_norm",
        "averages over a block of its own",
        "divided by BLOCK",
        """
        @triton.jit
        def rmsnorm_fwd(X, G, Y, sx, n, epsilon, N_PAD: tl.constexpr):
            i = tl.program_id(0)
            j = tl.arange(0, N_PAD)
            v = tl.load(X + i * sx + j, mask=j < n, other=0.0).to(tl.float32)
            rms = tl.sqrt(tl.sum(v * v, axis=0) / N_PAD + epsilon)
            g = tl.load(G + j, mask=j < n, other=0.0).to(tl.float32)
            tl.store(Y + i * n + j, v / rms * g, mask=j < n)

        def rms_norm(x, weight, eps):
            n = x.shape[-1]
            x2 = x.reshape(-1, n)
            y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
            rmsnorm_fwd[(len(x2),)](x2, weight, y, x2.stride(0), n, eps, triton.next_power_of_2(n))
            return y
        """,
    ),
]

SUMS = [
    from_example(
        "linear",
        "sums in the inputs' type",
        "16-bit accumulator",
        {
            "BLOCK_N], tl.float32)": "BLOCK_N], x_ptr.dtype.element_ty)",
            "acc = tl.dot(x, w, acc)": "acc += tl.dot(x, w).to(x.dtype)",
            "acc *= scale": "acc = acc.to(tl.float32) * scale",
        },
    ),
    from_example("grouped_linear", "keeps the last tile of K", "= for +=", {"tl.dot(x, w, acc)": "tl.dot(x, w)"}),
    from_example("conv1d", "keeps the last tap", "= for +=", {"tl.dot(x, w, acc)": "tl.dot(x, w)"}),
    from_example("moe_reduce", "keeps the last slot", "overwritten, not summed", {"acc += weight *": "acc = weight *"}),
    from_scratch(
        "head_linear",
        "sums in bf16",
        "16-bit accumulator",
        """
        @triton.jit
        def bmm(A, B, C, T, H, N, K, BT: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
            h = tl.program_id(2)
            rt = tl.program_id(0) * BT + tl.arange(0, BT)
            rn = tl.program_id(1) * BN + tl.arange(0, BN)
            c = tl.zeros((BT, BN), dtype=tl.bfloat16)
            for k0 in range(0, K, BK):
                rk = k0 + tl.arange(0, BK)
                a = tl.load(A + (rt[:, None] * H + h) * K + rk[None, :], (rt[:, None] < T) & (rk[None, :] < K), 0.0)
                b = tl.load(B + (h * N + rn[None, :]) * K + rk[:, None], (rn[None, :] < N) & (rk[:, None] < K), 0.0)
                c += tl.dot(a, b).to(tl.bfloat16)
            tl.store(C + (rt[:, None] * H + h) * N + rn[None, :], c, (rt[:, None] < T) & (rn[None, :] < N))

        def head_linear(x, weight):
            T, (H, N, K) = x.shape[0], weight.shape
            c = torch.empty(T, H, N, dtype=x.dtype, device=x.device)
            grid = (triton.cdiv(T, 32), triton.cdiv(N, 32), H)
            bmm[grid](x.contiguous(), weight.contiguous(), c, T, H, N, K, 32, 32, 32)
            return c
        """,
    ),
    from_scratch(
        "linear_gelu",
        "keeps the last tile of K",
        "= for +=",
        """
        @triton.jit
        def fused(A, W, B, C, M, N, K, lda, ldw, HAS_BIAS: tl.constexpr, TILE: tl.constexpr):
            i = tl.program_id(0) * TILE + tl.arange(0, TILE)
            j = tl.program_id(1) * TILE + tl.arange(0, TILE)
            total = tl.zeros((TILE, TILE), dtype=tl.float32)
            for step in range(tl.cdiv(K, TILE)):
                k = step * TILE + tl.arange(0, TILE)
                a = tl.load(A + i[:, None] * lda + k[None, :], mask=(i[:, None] < M) & (k[None, :] < K), other=0.0)
                w = tl.load(W + j[:, None] * ldw + k[None, :], mask=(j[:, None] < N) & (k[None, :] < K), other=0.0)
                total = tl.dot(a, tl.trans(w))
            if HAS_BIAS:
                total += tl.load(B + j, mask=j < N, other=0.0)[None, :]
            total = 0.5 * total * (1 + tl.erf(total * 0.7071067811865476))
            tl.store(C + i[:, None] * N + j[None, :], total, mask=(i[:, None] < M) & (j[None, :] < N))

        def linear_gelu(x, weight, bias):
            a = x.reshape(-1, x.shape[-1])
            (M, K), N = a.shape, weight.shape[0]
            c = torch.empty(M, N, dtype=x.dtype, device=x.device)
            grid = (triton.cdiv(M, 64), triton.cdiv(N, 64))
            fused[grid](a, weight, bias, c, M, N, K, a.stride(0), weight.stride(0), bias is not None, 64)
            return c.reshape(*x.shape[:-1], N)
        """,
    ),
    from_scratch(
        "moe_reduce",
        "stores each slot over the last",
        "overwritten, not summed",
        """
        @triton.jit
        def unpermute(rows, where, gates, skip, result, pitch, topk, dim, B: tl.constexpr):
            tok = tl.program_id(0)
            col = tl.program_id(1) * B + tl.arange(0, B)
            base = tl.zeros((B,), dtype=tl.float32)
            if skip is not None:
                base += tl.load(skip + tok * dim + col, mask=col < dim, other=0.0)
            for j in range(topk):
                src = tl.load(where + tok * topk + j)
                val = tl.load(rows + src * pitch + col, mask=(col < dim) & (src >= 0), other=0.0)
                tl.store(result + tok * dim + col, base + tl.load(gates + tok * topk + j) * val, mask=col < dim)

        def moe_reduce(y, positions, weights, residual=None):
            (n, topk), dim = positions.shape, y.shape[1]
            result = torch.empty(n, dim, dtype=y.dtype, device=y.device)
            skip = None if residual is None else residual.contiguous()
            where, gates = positions.contiguous(), weights.contiguous()
            unpermute[(n, triton.cdiv(dim, 256))](y, where, gates, skip, result, y.stride(0), topk, dim, B=256)
            return result
        """,
    ),
]

SOFTMAXES = [
    from_example(
        "softmax",
        "exponentiates the scores as they are",
        "no max subtracted",
        {'tl.exp(x - tl.where(top == float("-inf"), 0.0, top))': "tl.exp(x)"},
    ),
    from_example(
        "route",
        "exponentiates the logits as they are",
        "no max subtracted",
        {"tl.exp(logits - tl.max(logits))": "tl.exp(logits)"},
    ),
    from_example("attention", "never shrinks the values", "not rescaled", {"acc * shrink[:, None]": "acc"}),
    from_example("mla_decode", "never shrinks the total", "not rescaled", {"total * shrink +": "total +"}),
    from_example(
        "decode_attention",
        "shrinks neither sum",
        "not rescaled",
        {"total * shrink +": "total +", "acc * shrink +": "acc +"},
    ),
    from_example("attention", "starts its maximum at -inf", "-inf minus -inf", {"-1e30": 'float("-inf")'}),
    from_example(
        "attention",
        "lets query i see keys up to i",
        "causal offset",
        {"<= m + keys - queries": "<= m", "* BLOCK_M + keys - queries)": "* BLOCK_M)"},
    ),
    from_example(
        "attention_scores", "lets query i see keys up to i", "causal offset", {"n <= m + keys - queries": "n <= m"}
    ),
    from_example(
        "mla_decode",
        "lets query i see keys up to i",
        "causal offset",
        {"end = tl.load(": "end = tl.minimum(tl.load(", " - queries + query + 1": ", query + 1)"},
    ),
    from_scratch(
        "softmax",
        "goes online from a maximum of -inf",
        "-inf minus -inf",
        """
        @triton.jit
        def online(X, Y, pitch, n, STEP: tl.constexpr):
            X += tl.program_id(0) * pitch
            Y += tl.program_id(0) * n
            m, d = -float("inf"), 0.0
            for lo in range(0, n, STEP):
                j = lo + tl.arange(0, STEP)
                v = tl.load(X + j, mask=j < n, other=-float("inf")).to(tl.float32)
                m_new = tl.maximum(m, tl.max(v, axis=0))
                d = d * tl.exp(m - m_new) + tl.sum(tl.exp(v - m_new), axis=0)
                m = m_new
            for lo in range(0, n, STEP):
                j = lo + tl.arange(0, STEP)
                v = tl.load(X + j, mask=j < n, other=-float("inf")).to(tl.float32)
                tl.store(Y + j, tl.exp(v - m) / d, mask=j < n)

        def softmax(x):
            x2 = x.reshape(-1, x.shape[-1])
            y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
            online[(len(x2),)](x2, y, x2.stride(0), x2.shape[1], STEP=1024)
            return y
        """,
    ),
]

CONVENTIONS = [
    from_example(
        "attention_scores",
        "deals heads to key heads in turn",
        "% for //",
        {"head // group * k": "head % (heads // group) * k"},
    ),
    from_example(
        "weighted_sum",
        "deals heads to value heads in turn",
        "% for //",
        {"head // group * v": "head % (heads // group) * v"},
    ),
    from_example(
        "decode_attention",
        "deals heads to key heads in turn",
        "% for //",
        {
            "group, D, scale": "kv_heads, D, scale",
            "head // group * k": "head % kv_heads * k",
            "head // group * v": "head % kv_heads * v",
            "heads // kv_heads": "kv_heads",
        },
    ),
    from_example(
        "rope",
        "has the two pairings the wrong way round",
        "wrong RoPE pairing",
        {"if INTERLEAVED:": "if not INTERLEAVED:"},
    ),
    from_example(
        "absorbed_mla",
        "rotates half-split",
        "wrong RoPE pairing",
        {
            "sin, interleaved=True).squeeze": "sin).squeeze",
            "rope(q_rope, cos, sin, interleaved=True)": "rope(q_rope, cos, sin)",
        },
    ),
    from_example(
        "linear",
        "never adds the bias",
        "argument ignored",
        {"    if bias_ptr is not None:\n        acc += tl.load(bias_ptr + n, mask=n < N, other=0.0)\n": ""},
    ),
    from_example("embedding", "never scales", "argument ignored", {"vector * scale": "vector"}),
    from_example("rms_norm", "never adds eps", "argument ignored", {"mean_square + eps": "mean_square"}),
    from_example("norm_linear", "never applies the gain", "argument ignored", {"(x * gain[None, :])": "x"}),
    from_example("mlp", "has no residual", "argument ignored", {", residual=x": ""}),
    from_example(
        "moe", "routes without the bias", "argument ignored", {"route(logits, router_bias,": "route(logits, None,"}
    ),
    from_example(
        "gelu",
        "uses GPT-2's formula",
        "tanh approximation",
        {"x * 0.5 * (1 + tl.erf(x * 0.7071067811865476))": "x * tl.sigmoid(1.5957691216 * (x + 0.044715 * x * x * x))"},
    ),
    from_example(
        "swiglu",
        "gates with the second half",
        "halves swapped",
        {"gate * tl.sigmoid(gate) * up": "up * tl.sigmoid(up) * gate"},
    ),
    from_example(
        "linear_swiglu",
        "gates with the last rows",
        "halves swapped",
        {
            "w_ptrs + n * weight_stride": "w_ptrs + (n + N) * weight_stride",
            "(N + n) * weight_stride": "n * weight_stride",
        },
    ),
    from_example(
        "argmax", "lets a later equal win", "tie to the higher index", {"x > best": "(x >= best) & (columns < width)"}
    ),
    from_example(
        "route",
        "lets a later equal win",
        "tie to the higher index",
        {"expert[None, :] < expert[:, None]": "expert[None, :] > expert[:, None]"},
    ),
    from_scratch(
        "rope",
        "knows only the half-split pairing",
        "wrong RoPE pairing",
        """
        @triton.jit
        def rotate(X, COS, SIN, Y, n_heads, dim, half, B: tl.constexpr):
            tok, h = tl.program_id(0), tl.program_id(1)
            base = (tok * n_heads + h) * dim
            i = tl.arange(0, B)
            c = tl.load(COS + tok * half + i, mask=i < half, other=0.0)
            s = tl.load(SIN + tok * half + i, mask=i < half, other=0.0)
            x1 = tl.load(X + base + i, mask=i < half, other=0.0).to(tl.float32)
            x2 = tl.load(X + base + half + i, mask=i < half, other=0.0).to(tl.float32)
            tl.store(Y + base + i, x1 * c - x2 * s, mask=i < half)
            tl.store(Y + base + half + i, x2 * c + x1 * s, mask=i < half)
            rest = 2 * half + i
            tl.store(Y + base + rest, tl.load(X + base + rest, mask=rest < dim, other=0.0), mask=rest < dim)

        def rope(x, cos, sin, interleaved=False):
            x = x.contiguous()
            y = torch.empty_like(x)
            b, t, h, d = x.shape
            rotate[(b * t, h)](x, cos.contiguous(), sin.contiguous(), y, h, d, cos.shape[-1], B=128)
            return y
        """,
    ),
]

COMPILATION = [
    from_example(
        "softmax",
        "has a block as wide as the row",
        "arange not a power of two",
        {"BLOCK=block_for(width)": "BLOCK=width"},
    ),
    from_example(
        "attention",
        "has a block as wide as the head",
        "arange not a power of two",
        {"BLOCK_D=block_for(D)": "BLOCK_D=D"},
    ),
    from_example(
        "gelu",
        "reads a plain global",
        "does not compile",
        {"@triton.jit": "ROOT_HALF = 0.7071067811865476\n\n\n@triton.jit", "x * 0.7071067811865476": "x * ROOT_HALF"},
    ),
    from_example(
        "swiglu",
        "calls an undecorated helper",
        "does not compile",
        {
            "@triton.jit": "def silu(g):\n    return g * tl.sigmoid(g)\n\n\n@triton.jit",
            "gate * tl.sigmoid(gate) * up": "silu(gate) * up",
        },
    ),
    from_example(
        "moe_reduce", "grows a scalar into a block", "does not compile", {"tl.zeros([BLOCK], tl.float32)": "0.0"}
    ),
    from_example(
        "linear",
        "has tiles of 128 by 256 by 128",
        "too much shared memory",
        {"tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64), BLOCK_K=(K, 32))": "dict(BLOCK_M=128, BLOCK_N=256, BLOCK_K=128)"},
    ),
    from_example(
        "mla_decode",
        "takes 128 keys at a time",
        "too much shared memory",
        {"(capacity, rows)": "(capacity, 128)"},
    ),
]

CRASHES = [
    from_example("gelu", "takes the root of an integer", "needs fp32", {"x * 0.7071067811865476": "x / tl.sqrt(2)"}),
    from_example("gelu", "gives bf16 to erf", "needs fp32", {"other=0.0).to(tl.float32)": "other=0.0)"}),
    from_example("linear", "always loads a bias", "None not tested", {"if bias_ptr is not None:": "if True:"}),
    from_example(
        "rms_norm",
        "indexes a pointer",
        "indexing in a kernel",
        {"tl.load(weight_ptr + columns, mask=inside, other=0.0)": "weight_ptr[columns]"},
    ),
    from_example(
        "gelu",
        "assigns through a pointer",
        "indexing in a kernel",
        {"tl.store(out_ptr + offsets, y, mask=inside)": "out_ptr[offsets] = y"},
    ),
    from_example("gelu", "uses torch.erf on a block", "torch in a kernel", {"tl.erf(x": "torch.erf(x"}),
    from_example("gelu", "is not decorated", "no @triton.jit", {"@triton.jit\n": ""}),
    from_example(
        "linear", "has no parentheses in a mask", "mask without brackets", {"= (m < M) & (n < N)": "= m < M & n < N"}
    ),
]

COVERAGE = [
    from_example("gelu", "adds the bare program id", "program id not scaled", {" * BLOCK + ": " + "}),
    from_example("linear", "adds the bare program id", "program id not scaled", {" * BLOCK_N + ": " + "}),
    from_example(
        "gelu", "returns its result", "stores nothing", {"tl.store(out_ptr + offsets, y, mask=inside)": "return y"}
    ),
    from_example(
        "linear", "takes the residual as it lies", "contiguity assumed", {"residual.contiguous()": "residual"}
    ),
    from_example(
        "moe_reduce", "takes the residual as it lies", "contiguity assumed", {"residual.contiguous()": "residual"}
    ),
    from_example("softmax", "pads with -1e4", "padding counted", {'other=float("-inf")': "other=-1e4"}),
]

UNNAMED = [
    from_example(
        "linear",
        "swaps its program ids",
        None,
        {"m = tl.program_id(0)": "m = tl.program_id(1)", "n = tl.program_id(1)": "n = tl.program_id(0)"},
    ),
    from_example("softmax", "stops at 1024 programs", None, {"[(len(rows),)]": "[(min(len(rows), 1024),)]"}),
    from_example("softmax", "stores rows BLOCK apart", None, {"row * width": "row * BLOCK"}),
    from_example("softmax", "masks one lane too few", None, {"columns < width": "columns <= width"}),
    from_example("gelu", "divides by 2, not its root", None, {"x * 0.7071067811865476": "x * 0.5"}),
    from_example(
        "swiglu", "has a sigmoid for its silu", None, {"gate * tl.sigmoid(gate) * up": "tl.sigmoid(gate) * up"}
    ),
    from_example("layer_norm", "subtracts the shift", None, {"* weight + bias, mask": "* weight - bias, mask"}),
    from_example("rope", "adds both sine terms", None, {"tl.where(is_a, -other, other)": "other"}),
    from_example("attention", "divides by the scale", None, {"tl.trans(k)) * scale": "tl.trans(k)) / scale"}),
    from_example(
        "linear",
        "scales the residual too",
        None,
        {"    acc *= scale\n": "", "acc, mask=inside)": "acc * scale, mask=inside)"},
    ),
    from_example("mlp", "adds the normalised x back", None, {"residual=x": "residual=normed"}),
    from_example("moe", "gives the experts the raw x", None, {"moe_expand(normed,": "moe_expand(x,"}),
]

WRONG = [*ADDRESSES, *PADDING, *SUMS, *SOFTMAXES, *CONVENTIONS, *COMPILATION, *CRASHES, *COVERAGE, *UNNAMED]
