"""The production operators, other than those in fp8, with one mistake each."""

from submissions import from_example

MOVING = [
    from_example("transpose", "steps by the width", "contiguity assumed", {"* row_stride +": "* N +"}),
    from_example("transpose", "stores whole tiles", "no store mask", {", mask=tl.trans(inside)": ""}),
    from_example("transpose", "does not turn the tile", "strides swapped", {"tl.trans(tile)": "tile"}),
]

ROUTING = [
    from_example(
        "topk",
        "takes the last of equals",
        "tie to the higher index",
        {"tl.min(tl.where(running & (scores == best), expert, BLOCK))": "tl.max(running * (scores == best) * expert)"},
    ),
    from_example(
        "topk",
        "sinks each winner to -inf",
        "repeated winner",
        {"running &= expert != winner": 'scores = tl.where(expert == winner, float("-inf"), scores)'},
    ),
    from_example("group_count", "pads with expert 0", "padding counted", {"other=-1": "other=0"}),
    from_example(
        "group_count",
        "clamps dropped slots",
        "negative expert counted",
        {"other=-1)": "other=EXPERTS)\n    choice = tl.maximum(choice, 0)"},
    ),
    from_example(
        "group_count",
        "stores its counts",
        "race",
        {"tl.atomic_add(": "tl.store(", ', sem="relaxed"': ""},
    ),
    from_example("normalize_weights", "sums from zero", "sum not from 1e-20", {"[BLOCK], 1e-20": "[BLOCK], 0"}),
]

PRODUCTS = [
    from_example("gemm_nt", "always starts from zero", "argument ignored", {"if c_ptr is None:": "if True:"}),
    from_example(
        "gemm_nt",
        "casts c to a's type",
        "rounded before the sum",
        {"other=0.0).to(tl.float32)": "other=0.0).to(a_ptr.dtype.element_ty).to(tl.float32)"},
    ),
    from_example("gemm_nt", "steps through c by N", "contiguity assumed", {"m * c_stride": "m * N"}),
    from_example("gemm_nt", "keeps the last product", "= for +=", {"tl.dot(a, b, acc)": "tl.dot(a, b)"}),
    from_example("masked_grouped_linear", "keeps the last product", "= for +=", {"tl.dot(x, w, acc)": "tl.dot(x, w)"}),
    from_example(
        "masked_grouped_linear",
        "leaves unless its tile is full",
        "stores nothing",
        {"if first >= count:": "if first + BLOCK_M >= count:"},
    ),
]

SPARSE = [
    from_example("sparse_mla_prefill", label, mistake, edits)
    for label, mistake, edits in [
        ("gives a base-2 sum", "base-2 statistics", {"top + tl.log(total)": "top * 1.442695 + tl.log2(total)"}),
        ("gives log 0 for no key", "statistics of no key", {'no_key, float("inf")': 'no_key, float("-inf")'}),
        (
            "clamps the indices, and masks only the scores",
            "invalid index loaded",
            {
                "index[:, None].to(tl.int64)": "tl.where(valid, index, 0)[:, None].to(tl.int64)",
                "valid[:, None] & (c < latent)": "c < latent",
                "valid[:, None] & (r < rotary)": "r < rotary",
            },
        ),
        (
            "masks only the loads",
            "padding counted",
            {'tl.where(valid[None, :], scores * scale, float("-inf"))': "scores * scale"},
        ),
        ("trusts large indices", None, {"(index >= 0) & (index < keys)": "index >= 0"}),
        ("starts its maximum at -inf", "-inf minus -inf", {"-1e30": 'float("-inf")'}),
        ("reads whole lists", "argument ignored", {"if lengths_ptr is None else": "if True else"}),
        ("has no sink", "argument ignored", {"if sink_ptr is not None:": "if False:"}),
        (
            "counts the sink in the log-sum-exp",
            "sink in the statistics",
            {
                "    out = acc /": "    tl.store(lse_ptr + row, top + tl.log(total), mask=(head < heads) & ~no_key)\n"
                "    out = acc /"
            },
        ),
    ]
]

PAGED = [
    from_example(
        "mla_decode",
        "gives a base-2 sum",
        "base-2 statistics",
        {"top + tl.log(total)": "top * 1.442695 + tl.log2(total)"},
    )
]

WRONG_PRODUCTION = MOVING + ROUTING + PRODUCTS + SPARSE + PAGED
