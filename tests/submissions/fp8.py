"""The fp8 exercises, done wrong and done otherwise."""

from submissions import from_example, from_scratch

STRETCH, SCALE = "stretch = tl.div_rn(448.0, top)", "scale = tl.div_rn(top, 448.0)"
STEP_PRODUCT = "acc += tl.dot(x, w.to(x.dtype)) * scales"

CASTS = [
    from_example("cast_per_token", "divides by the scale", "arithmetic reordered", {"x * stretch": "x / scale"}),
    from_example("cast_per_block", "stretches by 1 / scale", "arithmetic reordered", {STRETCH: "stretch = 1 / scale"}),
    from_example(
        "cast_per_channel", "multiplies by 1 / 448", "arithmetic reordered", {SCALE: "scale = top * (1 / 448)"}
    ),
    from_example("cast_per_token", "stores the stretch", "scale inverted", {"j, scale, mask": "j, stretch, mask"}),
    from_example("cast_per_block", "trusts a block of zeros", "no floor under the maximum", {", 1e-4)": ", 0.0)"}),
    from_example("cast_per_channel", "takes the signed maximum", "maximum without abs", {"tl.abs(x)": "x"}),
    from_example("cast_per_token", "rounds its scales down", "scale rounded wrongly", {" + 0x007FFFFF": ""}),
    from_example("cast_per_block", "doubles a power of two", "scale rounded wrongly", {"0x007FFFFF": "0x00800000"}),
    from_example("cast_per_channel", "never rounds its scales", "argument ignored", {"if ROUND_SCALE:": "if False:"}),
    from_example("cast_per_block", "lets its padding into the maximum", None, {"other=0.0": "other=9.0"}),
    from_example(
        "cast_per_token",
        "cuts its values to fp16 first",
        "rounded twice",
        {"to_fp8(x * stretch)": "((x * stretch).to(tl.int32, bitcast=True) & -8192).to(tl.float32, bitcast=True)"},
    ),
    from_example("cast_per_token", "divides with a slash", "approximate division", {STRETCH: "stretch = 448.0 / top"}),
    from_example("cast_per_token", "steps by the width", "contiguity assumed", {"t * x_stride": "t * H"}),
    from_example(
        "cast_per_channel",
        "drops the last channels",
        "grid rounded down",
        {'triton.cdiv(H, meta["BLOCK_H"])': 'H // meta["BLOCK_H"]'},
    ),
    from_example(
        "cast_per_block",
        "has PyTorch do the rounding",
        "calls torch",
        {
            "dtype=torch.float8_e4m3fn": "dtype=torch.float32",
            "to_fp8(x * stretch)": "x * stretch",
            "return values, scales": "return values.to(torch.float8_e4m3fn), scales",
        },
    ),
    from_example("cast_back", "divides", "scale inverted", {"values * scales": "values / scales"}),
    from_example("cast_back", "forgets the scales", "argument ignored", {"values * scales": "values"}),
    from_example(
        "swiglu_cast",
        "rounds as the unfused kernels would",
        "rounded before the cast",
        {"    top = tl.max": "    y = y.to(x_ptr.dtype.element_ty).to(tl.float32)\n    top = tl.max"},
    ),
    from_example(
        "swiglu_cast",
        "clamps the gate both ways",
        "gate capped from below",
        {"tl.minimum(gate, limit)": "tl.clamp(gate, -limit, limit)"},
    ),
    from_example("swiglu_cast", "has no limit", "argument ignored", {"if limit is not None:": "if False:"}),
    from_example("swiglu_cast", "keeps dropped rows", "dropped row read", {"if experts_ptr is not None:": "if False:"}),
]

PRODUCTS = [
    from_example(
        "fp8_linear",
        "scales once, after the loop",
        "one scale for all of K",
        {
            STEP_PRODUCT: "acc += tl.dot(x, w.to(x.dtype))",
            "    acc *= scale\n": "    acc *= scales * scale\n",
        },
    ),
    from_example("fp8_linear", "forgets x's scales", "argument ignored", {"if x_scales_ptr is not None:": "if False:"}),
    from_example("fp8_linear", "forgets the weight's scales", "argument ignored", {"scales *= tl": "scales = tl"}),
    from_example(
        "fp8_linear",
        "stays in the first row of scales",
        "another block's scale",
        {"n // ROWS * weight": "n * 0 * weight"},
    ),
    from_example(
        "fp8_grouped_linear",
        "gives every expert the first one's scales",
        "another block's scale",
        {"expert * weight_scales_strides[0] + ": ""},
    ),
    from_example(
        "fp8_grouped_linear", "never moves along the scales", "one scale for all of K", {"ptrs + step": "ptrs"}
    ),
]

WRONG_FP8 = [*CASTS, *PRODUCTS]

FP8_STYLES = [
    from_scratch(
        "cast_per_token",
        "a program for each group, and a logarithm",
        None,
        """
        from hw_kernels.rounding import to_fp8

        @triton.jit
        def kernel(X, Q, S, H, group, ROUND: tl.constexpr, BLOCK: tl.constexpr):
            row, lane = tl.program_id(0), tl.arange(0, BLOCK)
            column = tl.program_id(1) * group + lane
            mask = (lane < group) & (column < H)
            x = tl.load(X + row * H + column, mask=mask, other=0.0).to(tl.float32)
            top = tl.maximum(tl.maximum(tl.max(x), -tl.min(x)), 1e-4)
            scale, stretch = tl.div_rn(top, 448.0), tl.div_rn(448.0, top)
            if ROUND:
                power = tl.ceil(tl.log2(scale))
                scale, stretch = tl.exp2(power), tl.exp2(-power)
            tl.store(Q + row * H + column, to_fp8(tl.clamp(x * stretch, -448.0, 448.0)), mask=mask)
            tl.store(S + row * tl.num_programs(1) + tl.program_id(1), scale)

        def cast_per_token(x, group=128, round_scale=False):
            q = torch.zeros(x.shape, dtype=torch.float8_e4m3fn, device=x.device)
            s = torch.empty(len(x), triton.cdiv(x.shape[1], group), device=x.device)
            kernel[s.shape](x.contiguous(), q, s, x.shape[1], group, round_scale, triton.next_power_of_2(group))
            return q, s
        """,
    ),
    from_example(
        "swiglu_cast",
        "divides by the scale, with a SiLU of its own",
        None,
        {
            "gate * tl.sigmoid(gate) * up": "gate * up / (1 + tl.exp(-gate))",
            "y * tl.div_rn(448.0, top)": "y / top * 448",
        },
    ),
    from_example(
        "fp8_linear",
        "widens both operands",
        None,
        {"tl.dot(x, w.to(x.dtype))": "tl.dot(x.to(out_ptr.dtype.element_ty), w.to(out_ptr.dtype.element_ty))"},
    ),
]
