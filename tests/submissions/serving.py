"""The kernels of the serving assignment, with one mistake each, and written in another way."""

from submissions import from_example, from_scratch

WRONG_SERVING = [
    from_example(
        "packed_attention",
        "sizes its grid on the host",
        "reads on the host",
        {"cdiv(tokens,": "cdiv(int(starts.diff().max()),"},
    ),
    from_example("paged_attention", "takes the position for the length", "new token not seen", {" + 1\n": "\n"}),
    from_example(
        "packed_attention",
        "looks up one page for a tile",
        "one page for a tile",
        {
            "n // page_size, mask=n < keys, other=0)": "start // page_size)",
            "n % page_size * k_": "(start % page_size + n - start) * k_",
            "n % page_size * v_": "(start % page_size + n - start) * v_",
        },
    ),
    from_example(
        "sample_top_p",
        "scales the draw by top_p",
        "draw not scaled",
        {"last, kept = first": "kept *= top_p\n        last, _ = first", "(top_p * kept,": "(kept,"},
    ),
]

SERVING_STYLES = [
    from_scratch(
        "sample_top_p",
        "counts what comes before each token",
        None,
        """
        @triton.jit
        def kernel(x_ptr, draws_ptr, out_ptr, stride, width, temperature, top_p, BLOCK: tl.constexpr):
            row, lanes = tl.program_id(0), tl.arange(0, BLOCK)
            x_ptr += row * stride
            top, total = float("-inf"), 0.0
            for a in range(0, width, BLOCK):
                x = tl.load(x_ptr + a + lanes, mask=a + lanes < width, other=-1e30).to(tl.float32) / temperature
                new_top = tl.maximum(top, tl.max(x))
                total, top = total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top)), new_top
            goal, token = top_p, 0
            for _ in range(2):
                end = 0.0
                for a in range(0, width, BLOCK):
                    i = a + lanes
                    x = tl.load(x_ptr + i, mask=i < width, other=float("-inf")).to(tl.float32) / temperature
                    before = tl.zeros([BLOCK], tl.float32)
                    for b in range(0, width, BLOCK):
                        j = (b + lanes)[None, :]
                        y = tl.load(x_ptr + j, mask=j < width, other=float("-inf")).to(tl.float32) / temperature
                        first = (y > x[:, None]) | ((y == x[:, None]) & (j < i[:, None]))
                        before += tl.sum(tl.where(first, tl.exp(y - top) / total, 0.0), axis=1)
                    ends = tl.where((before < goal) & (x > float("-inf")), before + tl.exp(x - top) / total, 0.0)
                    token = tl.where(tl.max(ends) > end, a + tl.argmax(ends, 0), token)
                    end = tl.maximum(end, tl.max(ends))
                goal = tl.maximum(tl.load(draws_ptr + row) * end, 1e-30)
            tl.store(out_ptr + row, token)

        def sample_top_p(logits, draws, temperature, top_p):
            out = torch.empty(len(logits), dtype=torch.int64, device=logits.device)
            kernel[(len(logits),)](logits, draws, out, logits.stride(0), logits.shape[1], temperature, top_p, BLOCK=32)
            return out
        """,
    )
]
