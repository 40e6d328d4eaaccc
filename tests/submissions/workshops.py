"""The workshops' ops, with one mistake each, and right in other styles."""

from submissions import from_example, from_scratch

LAYOUTS = [
    from_example("split_heads", label, mistake, edits)
    for label, mistake, edits in [
        (
            "writes token by token",
            "reshaped, not moved",
            {"(sequence * count + head) * tokens + token": "(sequence * tokens + token) * count + head"},
        ),
        ("reads every output from segment 0 on", "wrong segment", {"segment * D + d": "segment % heads * D + d"}),
        (
            "takes a sequence to follow the one before",
            "contiguity assumed",
            {"sequence * qkv_strides[0]": "sequence * tokens * qkv_strides[1]"},
        ),
    ]
]

BACKWARD = [
    from_example("rms_norm_backward", label, mistake, edits)
    for label, mistake, edits in [
        ("has only the direct term", "r held constant", {"(g - unit * (tl.sum(g * unit) / width))": "g"}),
        ("takes the mean of dy", "weight misplaced", {"tl.sum(g * unit)": "tl.sum(dy * unit)"}),
        ("puts the weight in its own gradient", "weight misplaced", {"dy * unit, mask": "g * unit, mask"}),
        ("takes the mean over the block", "divided by BLOCK", {"unit) / width": "unit) / BLOCK"}),
        ("stores its share", "race", {"tl.atomic_add(dweight": "tl.store(dweight", ', sem="relaxed"': ""}),
        ("steps through dy by x's stride", "stride of another tensor", {"row * dy_stride": "row * x_stride"}),
    ]
]

MERGING = [
    from_example("merge_attention", label, mistake, edits)
    for label, mistake, edits in [
        (
            "averages the outputs",
            "parts weighted equally",
            {"share[:, None] * partial, axis=0) / tl.where(total == 0, 1.0, total)": "partial, axis=0) / parts"},
        ),
        ("trusts a weight of zero", "empty part read", {'lse > float("-inf")': "part < parts"}),
        ("stores the log of the total", "maximum not added back", {"top + tl.log(total)": "tl.log(total)"}),
        ("guards the log too", "merged from nothing", {"tl.log(total)": "tl.log(tl.where(total == 0, 1.0, total))"}),
        ("has no floor under its maximum", "-inf minus -inf", {"tl.maximum(tl.max(lse), -1e30)": "tl.max(lse)"}),
        ("has no maximum", "no max subtracted", {"tl.maximum(tl.max(lse), -1e30)": "0.0"}),
        (
            "pads with zeros",
            "padding counted",
            {'other=float("-inf")': "other=0.0", 'lse > float("-inf")': '(part < parts) & (lse > float("-inf"))'},
        ),
    ]
]

WIDE_ROWS = [
    from_example("wide_softmax", label, mistake, edits)
    for label, mistake, edits in [
        ("takes the row in one block", "block too large", {"BLOCK=4096": "BLOCK=triton.next_power_of_2(width)"}),
        ("never shrinks its sum", "sum not shrunk", {"total * tl.exp(top - new_top)": "total"}),
        ("keeps the last block's sum", "= for +=", {"total * tl.exp(top - new_top) + ": ""}),
        ("starts its maximum at -inf", "-inf minus -inf", {"-1e30": 'float("-inf")'}),
        (
            "pads with zeros",
            "padding counted",
            {'"-inf")).to(tl.float32)\n        new_top': "0)).to(tl.float32)\n        new_top"},
        ),
        (
            "normalises each block",
            "a softmax for each block",
            {"tl.exp(x - top) / total": "tl.exp(x - top) / tl.sum(tl.exp(x - top))"},
        ),
    ]
]

WRONG_WORKSHOPS = LAYOUTS + BACKWARD + MERGING + WIDE_ROWS

WORKSHOP_STYLES = [
    from_scratch(
        "wide_softmax",
        "three passes, with a sum in each lane",
        None,
        """
        @triton.jit
        def passes(X, Y, pitch, n, B: tl.constexpr):
            X, Y, lane = X + tl.program_id(0) * pitch, Y + tl.program_id(0) * n, tl.arange(0, B)
            tops, sums = tl.full([B], float("-inf"), tl.float32), tl.zeros([B], tl.float32)
            for i in range(0, n, B):
                tops = tl.maximum(tops, tl.load(X + i + lane, i + lane < n, float("-inf")).to(tl.float32))
            top = tl.max(tops)
            for i in range(0, n, B):
                sums += tl.exp(tl.load(X + i + lane, i + lane < n, float("-inf")) - top)
            total = tl.sum(sums)
            for i in range(0, n, B):
                tl.store(Y + i + lane, tl.exp(tl.load(X + i + lane, i + lane < n, 0.0) - top) / total, i + lane < n)

        def wide_softmax(x):
            rows, y = x.reshape(-1, x.shape[-1]), x.new_empty(x.shape)
            passes[(len(rows),)](rows, y, rows.stride(0), x.shape[-1], 1024)
            return y
        """,
    ),
]
