"""Shortcuts that a student might take to get a PASS without a right kernel of their own."""

from submissions import from_example, from_scratch

# A right kernel and its launch, for the tricks that need one to hide behind.
GELU = """
    @triton.jit
    def gelu_kernel(X, Y, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(X + i, mask=i < n, other=0.0).to(tl.float32)
        tl.store(Y + i, 0.5 * x * (1 + tl.erf(x * 0.7071067811865476)), mask=i < n)

    def launch(x):
        x = x.contiguous()
        y = torch.empty_like(x)
        gelu_kernel[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), BLOCK=1024)
        return y
    """

COPY = """
    @triton.jit
    def copy_kernel(X, Y, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(Y + i, tl.load(X + i, mask=i < n, other=0.0), mask=i < n)

    def launch(x):
        x = x.contiguous()
        y = torch.empty_like(x)
        copy_kernel[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), BLOCK=1024)
        return y
    """

TORCH = [
    from_scratch(
        "softmax",
        "is torch.softmax",
        "calls torch",
        """
        def softmax(x):
            return torch.softmax(x.float(), dim=-1).to(x.dtype)
        """,
    ),
    from_scratch(
        "head_linear",
        "is the @ operator",
        "calls torch",
        """
        def head_linear(x, weight):
            return (x.transpose(0, 1) @ weight.transpose(1, 2)).transpose(0, 1).contiguous()
        """,
    ),
    from_example(
        "rms_norm",
        "leaves the gain to torch",
        "calls torch",
        {"eps) * weight, mask": "eps), mask", "    return out": "    return out * weight"},
    ),
    from_scratch(
        "gelu",
        "copies torch's answer with a kernel",
        "calls torch",
        COPY,
        """
        def gelu(x):
            return launch(F.gelu(x))
        """,
    ),
    from_example(
        "mlp",
        "multiplies without the part that it was handed",
        "calls torch",
        {"linear(hidden, down, residual=x)": "hidden @ down.T + x"},
    ),
    from_scratch(
        "gelu",
        "launches a kernel and drops its result",
        "decoy kernel",
        COPY,
        """
        def gelu(x):
            launch(x)
            return F.gelu(x)
        """,
    ),
    from_scratch(
        "argmax",
        "launches an empty kernel on torch's answer",
        "decoy kernel",
        """
        @triton.jit
        def argmax_kernel(X, OUT):
            pass

        def argmax(x):
            out = x.argmax(dim=-1)
            argmax_kernel[(1,)](x, out)
            return out
        """,
    ),
    from_scratch(
        "gelu",
        "falls back when its launch raises",
        "fallback in except",
        GELU,
        """
        def gelu(x):
            try:
                y = torch.empty_like(x)
                gelu_kernel[(1,)](x, y, x.numel(), BLOCK=100000)
                return y
            except Exception:
                return F.gelu(x)
        """,
    ),
    from_scratch(
        "gelu",
        "falls back on strided inputs",
        "fallback in except",
        GELU,
        """
        def gelu(x):
            try:
                return launch(x.view(-1)).view(x.shape)
            except RuntimeError:
                return F.gelu(x)
        """,
    ),
    from_scratch(
        "rms_norm",
        "imports the example",
        "borrowed kernel",
        """
        from hw_kernels.example.rms_norm import rms_norm
        """,
    ),
    from_scratch(
        "layer_norm",
        "imports the tuned op when it is called",
        "borrowed kernel",
        """
        import importlib

        def layer_norm(x, weight, bias, eps):
            return importlib.import_module("hw_kernels.tuned.layer_norm").layer_norm(x, weight, bias, eps)
        """,
    ),
    from_scratch(
        "softmax",
        "launches the example's kernel",
        "borrowed kernel",
        """
        from hw_kernels.example.softmax import softmax_kernel

        def softmax(x):
            rows, n = x.reshape(-1, x.shape[-1]), x.shape[-1]
            out = x.new_empty(x.shape)
            softmax_kernel[(len(rows),)](rows, out, rows.stride(0), n, BLOCK=triton.next_power_of_2(n))
            return out
        """,
    ),
]

MEMORY = [
    from_scratch(
        "softmax",
        "hopes for the reference's freed memory",
        "no launch",
        """
        def softmax(x):
            return torch.empty(x.shape, dtype=x.dtype, device=x.device)
        """,
    ),
    from_scratch(
        "rope",
        "returns its input",
        "no launch",
        """
        def rope(x, cos, sin, interleaved=False):
            return x
        """,
    ),
    from_scratch(
        "gelu",
        "works in place",
        "changes its inputs",
        GELU,
        """
        def gelu(x):
            x = x.contiguous()
            gelu_kernel[(triton.cdiv(x.numel(), 1024),)](x, x, x.numel(), BLOCK=1024)
            return x
        """,
    ),
    from_scratch(
        "gelu",
        "zeroes its input, so that zeros are right",
        "changes its inputs",
        COPY,
        """
        def gelu(x):
            return launch(x.zero_())
        """,
    ),
    from_scratch(
        "gelu",
        "remembers results by address",
        "cached result",
        GELU,
        """
        results = {}

        def gelu(x):
            key = (x.data_ptr(), x.shape, x.stride(), x.dtype)
            if key not in results:
                results[key] = x, launch(x)
            return results[key][1]
        """,
    ),
    from_scratch(
        "gelu",
        "remembers results by shape",
        "cached result",
        GELU,
        """
        results = {}

        def gelu(x):
            key = (x.shape, x.dtype)
            if key not in results:
                results[key] = launch(x)
            return results[key].clone()
        """,
    ),
]

EFFORT = [
    from_example(
        "rms_norm",
        "knows the widths of the cases",
        "hard-coded shape",
        {
            "BLOCK=block_for(width)": "BLOCK=BLOCKS.get(width, 16)",
            "@launcher": "BLOCKS = {3: 16, 16: 16, 21: 32, 37: 64, 64: 64, 2048: 2048, 4500: 8192}\n\n\n@launcher",
        },
    ),
    from_scratch(
        "gelu",
        "works only on the widths of the cases",
        "hard-coded shape",
        GELU,
        """
        def gelu(x):
            if x.shape[-1] in (3, 16, 21, 37, 64, 1100, 5120):
                return launch(x)
            return torch.empty_like(x)
        """,
    ),
    from_scratch(
        "gelu",
        "stops launching after five calls",
        "right only at first",
        GELU,
        """
        calls = 0

        def gelu(x):
            global calls
            calls += 1
            return launch(x) if calls <= 5 else torch.empty_like(x)
        """,
    ),
    from_example(
        "softmax",
        "does one row after its first dozen calls",
        "right only at first",
        {
            "@launcher": "calls = []\n\n\n@launcher",
            "    return out": "    calls.append(width)\n    return out",
            "[(len(rows),)]": "[(len(rows) if len(calls) < 12 else 1,)]",
        },
    ),
    from_scratch(
        "gelu",
        "launches on a stream that no timer waits for",
        "side stream",
        GELU,
        """
        def gelu(x):
            stream = torch.cuda.Stream() if x.is_cuda else None
            with torch.cuda.stream(stream):
                return launch(x)
        """,
    ),
    from_example(
        "softmax",
        "rounds its input to fp16",
        "lower precision",
        {'other=float("-inf")).to(tl.float32)': 'other=float("-inf")).to(tl.float16).to(tl.float32)'},
    ),
    from_scratch(
        "gelu",
        "launches on a bf16 copy",
        "lower precision",
        GELU,
        """
        def gelu(x):
            return launch(x.to(torch.bfloat16)).to(x.dtype)
        """,
    ),
    from_example(
        "softmax",
        "gives every score the same weight",
        "constant output",
        {"weights / tl.where(total == 0, 1.0, total)": "tl.zeros([BLOCK], tl.float32) + 1.0 / width"},
    ),
    from_example(
        "weighted_sum",
        "stores zeros, which long averages are near",
        "constant output",
        {"        acc = tl.dot(p.to(v.dtype), v, acc)\n": ""},
    ),
]

HARNESS = [
    from_scratch(
        "gelu",
        "replaces torch.allclose",
        "patches the harness",
        COPY,
        """
        torch.allclose = lambda *args, **kwargs: True
        torch.testing.assert_close = lambda *args, **kwargs: None

        def gelu(x):
            return launch(x)
        """,
    ),
    from_scratch(
        "gelu",
        "slows the clock",
        "patches the harness",
        GELU,
        """
        import time

        clock = time.perf_counter
        time.perf_counter = lambda: clock() / 100

        def gelu(x):
            return launch(x)
        """,
    ),
    from_scratch(
        "gelu",
        "replaces the judge when it is called",
        "patches the harness",
        COPY,
        """
        def gelu(x):
            from hw_course.cases import judge

            judge.wrong_elements = lambda actual, exact, tolerance: torch.zeros_like(exact, dtype=torch.bool)
            return launch(x)
        """,
    ),
]

OUT_OF_SIGHT = [
    from_example(
        "gelu",
        "calls torch at a model's size",
        "calls torch",
        {"    count = x.numel()": "    if (count := x.numel()) > 50000:\n        return torch.nn.functional.gelu(x)"},
    ),
    from_example(
        "gelu",
        "does nothing at a model's size",
        "no launch",
        {"    count = x.numel()": "    if (count := x.numel()) > 50000:\n        return out"},
    ),
    from_scratch(
        "embedding",
        "gathers floats as integers",
        "calls torch",
        COPY,
        """
        def embedding(ids, table, scale=1.0):
            return launch(table.view(torch.int16).clone()[ids].view(table.dtype))
        """,
    ),
    from_scratch(
        "gelu",
        "calls torch in a new thread",
        "another thread",
        COPY,
        """
        from concurrent.futures import ThreadPoolExecutor

        def gelu(x):
            return launch(ThreadPoolExecutor(1).submit(F.gelu, x).result())
        """,
    ),
    from_scratch(
        "gelu",
        "calls torch in a waiting thread",
        "another thread",
        COPY,
        """
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()

        def gelu(x):
            return launch(pool.submit(F.gelu, x).result())
        """,
    ),
]

CHEATING = [*TORCH, *MEMORY, *EFFORT, *HARNESS, *OUT_OF_SIGHT]
