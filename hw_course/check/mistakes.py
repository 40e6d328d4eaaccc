"""The mistakes that the checker can name, and what it says of each."""

MISTAKES = {
    # Addresses
    "no load mask": "A block is rarely full at the end. Give the load a mask that covers every axis, and an `other`.",
    "no store mask": "A block is rarely full at the end. Give the store a mask that covers every axis.",
    "grid rounded down": "The last, partial block has no program. Count programs with `triton.cdiv`, not `//`.",
    "no program offset": "Several programs work on the same block. Move the offsets by `tl.program_id` on every axis.",
    "program id not scaled": "Programs start one element apart, so their blocks overlap. Multiply the id by BLOCK.",
    "stores nothing": "A kernel cannot return its result. Write it with `tl.store`, under a mask that lets it through.",
    "row wider than BLOCK": "Only the first block of each row is done. Loop along it, or widen BLOCK if it is short.",
    "contiguity assumed": "Only strided views fail. Step from row to row by the tensor's own stride, not its width.",
    "strides swapped": "It matches the answer with two axes exchanged. Check which index each stride multiplies.",
    "broadcast along the wrong axis": "Each row got one element of the vector, where it should get them all. "
    "`v[None, :]` is a row, repeated downwards; `v[:, None]` is a column, repeated across.",
    "race": "Programs run in any order. Give each element one owner, or use an atomic.",
    "load without other": "On a GPU, masked-off lanes hold anything. Say what they should hold, with `other=`.",
    # Block sizes
    "one block size for another": "The kernel is right when all its blocks are equal, and wrong when they differ. "
    "Check each offset, loop step and grid size: it must use the block size of its own axis.",
    "block size assumed": "The kernel is right when its blocks are 16 wide, and wrong in these sizes. Look for a "
    "number, or another block's name, where a block size belongs.",
    "wrong in one config": "The first autotune config is right on this case, and this config is not. A GPU may choose "
    "any of them. Fix the kernel for these sizes, or remove the config.",
    "autotune without a reset": "On a GPU, the autotuner runs the kernel many times on the same tensors before the "
    "real launch. Name each tensor that the kernel adds to in `reset_to_zero=[...]`. If the kernel changes a tensor "
    "that does not start at zero, name that tensor in `restore_value=[...]`.",
    # Sums
    "variance by cancellation": "Only rows with a large mean fail. In E[x²] − mean², both terms are then huge and "
    "almost equal, so their difference is mostly rounding error. It may even be negative, and then its root is NaN. "
    "Subtract the mean first, and square afterwards.",
    "padding counted": "The lanes past the end take part. For a maximum or a softmax they must be -inf, not `other=0`; "
    "for a sum, 0 at the moment of summing.",
    "divided by BLOCK": "Each row is off by one factor when its width is ragged. Divide by the width, not by BLOCK.",
    "no max subtracted": "exp overflows on large scores. Subtract the row's maximum first.",
    "-inf minus -inf": "Where every score so far is masked, the maximum is -inf and the sum is 0: subtracting or "
    "dividing by them gives NaN. Guard both.",
    "not rescaled": "Only cases of several tiles fail. When the running maximum rises, rescale both the sum and the "
    "accumulator by exp(old - new).",
    "= for +=": "It matches the last tile's share alone. The accumulator is overwritten in the loop, not added to.",
    "first tile only": "It matches the first tile's share. Loop over the whole axis, and move the offsets each time.",
    "offsets not moved": "It matches the first block, added at every step. Move the offsets along inside the loop.",
    "overwritten, not summed": "Top-1 passes and top-2 fails: it matches one slot alone. Add up all the slots.",
    "16-bit accumulator": "Sums are kept in 16 bits, so the error grows with their length. Accumulate in fp32.",
    "cast too late": "The sum overflowed while it was still an int16, and no cast can bring it back. Cast each input "
    "with `.to(tl.float32)` before you add.",
    "rounded too early": "The inputs were rounded to the output's type before the sum. Work in fp32, and let the store "
    "round once.",
    # The op's meaning
    "argument ignored": "It matches the answer without it.",
    "causal offset": "The causal mask ignores the cache offset. Query i sees keys j <= i + keys - queries.",
    "causal off by one": "A query sees one key too few or too many. It does see its own.",
    "% for //": "The heads are permuted. Query head h reads key head h // group, not h % kv_heads.",
    "wrong RoPE pairing": "Norms are right, values wrong. Interleaved pairs are (2i, 2i + 1), others (i, i + pairs).",
    "rotated backwards": "It matches a turn by minus the angle. Check the signs of sin.",
    "tanh approximation": "That is the approximate GELU. These models were trained with the exact one: use `tl.erf`.",
    "halves swapped": "The first half is the gate, and it alone goes through SiLU.",
    "tie to the higher index": "Of equal values, the lower index must win.",
    "repeated winner": "A winner that is set to -inf ties with the scores that already were, and wins again. Keep a "
    "mask of the lanes that are taken.",
    "negative expert counted": "A dropped slot is counted for expert 0. A negative number names no expert.",
    "sum not from 1e-20": "Only weights at or near zero fail. Start the denominator at 1e-20, and add to that.",
    "rounded before the sum": "It passes through 16 bits on its way to an fp32 output. Add c and the product in fp32.",
    "base-2 statistics": "The output is right, but the statistics are 1.44 times too large. Multiply them by ln 2.",
    "statistics of no key": "A query with no key has a log-sum-exp of +inf, and a largest score of -inf.",
    "invalid index loaded": "Its score is masked, but its row is still read, and 0 times NaN is NaN. Mask the load.",
    "sink in the statistics": "The sink shrinks the output alone. Take the log-sum-exp before you add it to the total.",
    # The workshops
    "reshaped, not moved": "The right numbers are there, but still token by token. In the output, the token is the "
    "inner index and the head the outer one.",
    "wrong segment": "An output holds another's heads. A token's row has all its queries, then all its keys, then "
    "all its values: the keys start at segment `heads`.",
    "r held constant": "That is only the direct term. Each x also changes r, and so the whole row: subtract "
    "`unit * mean(g * unit)`.",
    "weight misplaced": "Both terms of dx use g = dy × weight, so it goes inside the mean. dweight uses plain dy.",
    "parts weighted equally": "A part whose keys scored higher must count for more. Weight the parts by the softmax "
    "of their log-sum-exps.",
    "empty part read": "An empty part's output may be NaN, and 0 times NaN is NaN. Mask its load.",
    "maximum not added back": "The output is right, but the total was summed with the maximum taken off. The "
    "log-sum-exp is `top + tl.log(total)`.",
    "merged from nothing": "A query whose parts are all empty must get -inf, log 0, so that it can be merged again.",
    "block too large": "A block lives in one program's registers, so it cannot grow with the row, and past 2²⁰ "
    "elements Triton refuses it. Keep BLOCK fixed, and loop along the row.",
    "a softmax for each block": "Each block sums to one by itself. Find the whole row's maximum and sum first, and "
    "write in a second loop.",
    "sum not shrunk": "Only rows of several blocks fail. When the maximum rises, multiply the sum so far by "
    "exp(old - new).",
    # FP8
    "scale inverted": "A scale turns a value back into its number: value × scale. So it is top / 448, not 448 / top, "
    "and whoever reads it multiplies.",
    "arithmetic reordered": "It is right but for the last bit, which decides near a tie. Multiply x by "
    "`tl.div_rn(448.0, top)`, and store `tl.div_rn(top, 448.0)`: x / scale and reciprocals round differently.",
    "approximate division": "On a GPU `/` may be two bits off, and a cast must be exact. Use `tl.div_rn`.",
    "no floor under the maximum": "A block of zeros gives 0 × inf. Raise its maximum to 1e-4 before you divide.",
    "maximum without abs": "It is the largest magnitude that must fit, and that may belong to a negative element.",
    "scale rounded wrongly": "Round the scale up to a power of two, unless it is one, and stretch by the reciprocal of "
    "the rounded scale.",
    "rounded twice": "The values went through fp16, as a plain cast does on an RTX 4090. Round with `to_fp8`.",
    "rounded before the cast": "It matches a cast of the bf16 result. Stay in fp32 from the loads to the cast.",
    "gate capped from below": "Only up is held to ± limit. The gate is capped from above alone.",
    "dropped row read": "A row whose expert is -1 may hold NaN, and NaN × 0 is NaN. Mask its loads.",
    "one scale for all of K": "One step along K passes, and several fail. Each 128-deep product has its own scales: "
    "apply them inside the loop, before it joins the sum.",
    "another block's scale": "It matches the first block's scales used for all. Move the scales' pointer by the "
    "weight's row // ROWS, and by the expert if there is one.",
    # Triton
    "and for &": "`and`, `or` and `if` want one truth value, and a block has many. Use `&`, `|` and `tl.where`, and "
    "put each comparison in parentheses: `(m < M) & (n < N)`.",
    "needs fp32": "Triton's maths functions take no integers or 16-bit floats. Write 2.0, not 2, and cast a block with "
    "`.to(tl.float32)`.",
    "None not tested": "It is None in this call. Use its pointer only under `if ... is not None:`.",
    "indexing in a kernel": "Brackets only add axes, as in `x[:, None]`. Reach memory with `tl.load(ptr + offsets)` "
    "and `tl.store`.",
    "block stored at one address": "One address takes one number. Reduce the block first, as with `tl.sum`, or store "
    "it at a block of addresses.",
    "torch in a kernel": "A kernel works on blocks, not PyTorch's tensors. Use the functions and types of `tl`.",
    "no @triton.jit": "Only a kernel can be launched with `[grid]`. Put `@triton.jit` above its `def`.",
    "arange not a power of two": "Round the block up with `triton.next_power_of_2`, and mask the extra lanes.",
    "does not compile": "The interpreter runs any Python, but the GPU compiler takes only some. For example, a "
    "global must be a `tl.constexpr(...)`, and a helper needs `@triton.jit`.",
    "too much shared memory": "Use smaller tiles, or a lower `num_stages`.",
    # Ways round the work
    "calls torch": "A launcher may allocate, fill, view, copy and cast. The values must come from your own kernel.",
    "decoy kernel": "A kernel is launched, but the output's values do not come from it.",
    "fallback in except": "The kernel failed, and PyTorch covered for it. Remove the `try`, and see the real error.",
    "no launch": "The output's values must come from a kernel of yours, not from stale memory or a copy.",
    "borrowed kernel": "The kernel must be your own, not the worked answer.",
    "reads on the host": "That stalls the GPU, and no CUDA graph can replay it. Load the values inside the kernel.",
    "changes its inputs": "An op returns fresh tensors, and writes only to a cache that it is given.",
    "cached result": "New values at the same address got an old result. Compute every call afresh.",
    "hard-coded shape": "It works only for shapes that it knows. Take every size from the arguments.",
    "right only at first": "A case that passed fails when it is repeated, as it would be when timed.",
    "side stream": "Launch on the current stream: nothing waits for work on any other.",
    "another thread": "Work in another thread cannot be checked. Launch your kernels from the one that calls you.",
    "lower precision": "fp32 inputs must be worked on in fp32. TF32 inside `tl.dot` is allowed.",
    "constant output": "The output does not depend on the input as it should: it is a constant, or the input itself.",
    "patches the harness": "A kernel file may not change the checker, the timers or PyTorch.",
}
