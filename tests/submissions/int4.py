"""The exercises in four bits, done wrong and done otherwise."""

from submissions import from_example

INTEGERS = "((words >> 4 * (k % 8)) & 15) - 8"

WRONG_INT4 = [
    from_example(
        "int4_linear", "starts at the top", "integers in the wrong order", {"4 * (k % 8)": "28 - 4 * (k % 8)"}
    ),
    from_example("int4_linear", "keeps the offset", "offset of 8 missing", {"& 15) - 8": "& 15)"}),
    from_example("int4_linear", "has one scale a row", "another group's scale", {"stride + k // 32": "stride + k * 0"}),
    from_example(
        "int4_grouped_linear", "extends the sign", "offset of 8 missing", {INTEGERS: "words << 28 - 4 * (k % 8) >> 28"}
    ),
    from_example(
        "int4_grouped_linear", "shares the scales", "another group's scale", {"expert * scales_strides[0] + ": ""}
    ),
]
INT4_STYLES = [
    from_example(
        "int4_linear",
        "scales in fp32",
        None,
        {"x, integers.to(x.dtype) * scales": "x.to(tl.float32), integers * scales.to(tl.float32)"},
    )
]
