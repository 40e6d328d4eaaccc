"""The first kernels as beginners write them: with one mistake each, and right in other ways."""

from submissions import from_example

ID = "tl.program_id(0).to(tl.int64) * BLOCK"
LOADS = (
    "tl.load(left_ptr + offsets, mask=inside).to(tl.float32)",
    "tl.load(right_ptr + offsets, mask=inside).to(tl.float32)",
)


def loads_cast_by(cast):
    return {load: load.replace(".to(tl.float32)", cast) for load in LOADS}


WRONG_FIRST_KERNELS = [
    from_example(
        "vector_add", "loads whole blocks", "no load mask", {"x_ptr + offsets, mask=inside": "x_ptr + offsets"}
    ),
    from_example("vector_add", "stores whole blocks", "no store mask", {"x + y, mask=inside": "x + y"}),
    from_example("vector_add", "starts at its id", "program id not scaled", {ID: "tl.program_id(0)"}),
    from_example("vector_add", "ignores its id", "no program offset", {f"{ID} + ": ""}),
    from_example(
        "vector_add",
        "indexes a pointer",
        "indexing in a kernel",
        {"tl.load(x_ptr + offsets, mask=inside)": "x_ptr[offsets]"},
    ),
    from_example(
        "vector_add",
        "returns the sum",
        "stores nothing",
        {"tl.store(out_ptr + offsets, x + y, mask=inside)": "return x + y"},
    ),
    from_example("row_sum", "keeps the last block", "= for +=", {"totals += ": "totals = "}),
    from_example("row_sum", "does not loop", "first tile only", {"range(0, width, BLOCK)": "range(1)"}),
    from_example("row_sum", "loops on the spot", "offsets not moved", {"start + tl.arange": "tl.arange"}),
    from_example("row_sum", "stores its totals", "block stored at one address", {"tl.sum(totals)": "totals"}),
    from_example("row_sum", "steps by the width", "contiguity assumed", {"row * row_stride": "row * width"}),
    from_example("row_sum", "leaves spare lanes to chance", "load without other", {", other=0.0": ""}),
    from_example("add_bias", "adds a column", "broadcast along the wrong axis", {"bias[None, :]": "bias[:, None]"}),
    from_example(
        "add_bias", "masks only the rows", "no load mask", {"(m[:, None] < M) & (n[None, :] < N)": "m[:, None] < M"}
    ),
    from_example("add_bias", "joins masks with and", "and for &", {"M) & (n": "M) and (n"}),
    from_example(
        "add_bias",
        "counts whole tiles",
        "grid rounded down",
        {'triton.cdiv(N, block["BLOCK_N"])': 'N // block["BLOCK_N"]'},
    ),
    from_example("stereo_to_mono", "adds in int16", "cast too late", loads_cast_by("")),
    from_example(
        "stereo_to_mono",
        "adds in the output's type",
        "rounded too early",
        loads_cast_by(".to(out_ptr.dtype.element_ty)"),
    ),
]

FIRST_KERNEL_STYLES = [
    from_example(
        "row_sum",
        "reduces every block",
        None,
        {
            "tl.zeros([BLOCK], tl.float32)": "0.0",
            "+= tl.load(": "+= tl.sum(tl.load(",
            "other=0.0)": "other=0.0).to(tl.float32))",
            "tl.sum(totals)": "totals",
        },
    ),
    from_example(
        "stereo_to_mono",
        "adds in int32, and divides",
        None,
        loads_cast_by(".to(tl.int32)") | {"* (1 / 65536)": "/ 65536"},
    ),
]
