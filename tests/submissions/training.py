"""The kernels of the training assignment, with one mistake each."""

from submissions import from_example

WRONG_TRAINING = [
    from_example("swiglu_backward", "has one term", "product rule", {"(s + gate * s * (1 - s)), mask": "s, mask"}),
    from_example("rope_backward", "copies the forward pass", "rotated backwards", {"other, -other": "-other, other"}),
    from_example("linear_backward", "scales only dx", "gradient not scaled", {"dweight * scale": "dweight"}),
    from_example("attention_with_lse", "stores log(total)", "maximum not added back", {"top + tl.log": "tl.log"}),
    from_example("attention_backward", "has no delta", "delta left out", {" - delta[None, :])": ")"}),
    from_example(
        "attention_backward",
        "gives each query head a program",
        "race",
        {
            "kv_head, sequence = tl.program_id(1).to(tl.int64),": "kv_head, sequence = tl.program_id(1) // group,",
            "range(group)": "range(1)",
            "kv_head * group + member": "tl.program_id(1)",
            '"]), kv_heads, batch)': '"]), heads, batch)',
        },
    ),
    from_example(
        "linear_cross_entropy",
        "stores dweight",
        "race",
        {
            "tl.atomic_add(dweight_ptr": "tl.store(dweight_ptr",
            'mask=in_weight, sem="relaxed"': "mask=in_weight",
        },
    ),
    from_example(
        "adamw", "has eps under the root", "eps under the root", {"filled2) + eps)\n    tl": "filled2 + eps))\n    tl"}
    ),
]
