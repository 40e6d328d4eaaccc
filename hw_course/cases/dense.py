"""Cases for the transpose, the matrix products, and the fusions around them."""

from typing import Any

import torch
from torch import Tensor

from hw_course.cases.basics import MATRICES
from hw_course.cases.inputs import Maker
from hw_course.cases.mistakes.dense import first_tile_only, wrong_gemm
from hw_course.cases.mistakes.rows import approximate_gelu, swapped_halves
from hw_course.cases.rows import CANCELLATION
from hw_course.cases.table import Arguments, Case, Cost, bench, cases, large, long, model, ragged, traffic

PRODUCTS = (
    Case("tiny", M=16, N=16, K=16),
    Case("several tiles", M=32, N=48, K=64),
    ragged(M=19, N=21, K=37),
    Case("one row", M=1, N=37, K=50),
    Case("strided", M=19, N=21, K=37, strided=True),
    Case("large values", M=3, N=21, K=37, magnitude=1e5, slack=3),
    Case("small values", M=3, N=21, K=37, magnitude=1e-3),
    Case("tall", once=True, M=130, N=24, K=16),  # enough rows, well enough aligned, for a descriptor kernel
    Case("wide", once=True, M=2, N=270, K=16),
    Case("deep", M=16, N=16, K=2100),
    traffic(M=256, N=256, K=256),
    long("many rows of tiles", M=1100, N=130, K=16),
    long("many columns of tiles", M=2, N=1100, K=96),  # and K is a multiple of 32, but not of 64
)
LARGE: dict[str, Any] = {"M": 150, "N": 135, "K": 140}


def product_cost(x: Tensor, weight: Tensor, *others: Any) -> Cost:
    return Cost(2 * x.numel() * len(weight), [(weight, weight.nbytes)])


@cases(
    *PRODUCTS,
    Case("bias", M=19, N=21, K=37, bias=True),
    Case("bias, scale and residual", M=19, N=21, K=37, bias=True, residual=True, scale=0.22),
    Case("scale alone", once=True, M=3, N=5, K=16, scale=0.22),
    Case("residual alone", once=True, M=3, N=5, K=16, residual=True),
    Case("strided residual", M=3, N=21, K=19, bias=True, residual=True, strided=True),
    Case("one row with all three", once=True, M=1, N=5, K=2100, bias=True, residual=True, scale=0.22),
    Case("fp32 output", M=3, N=21, K=37, out_dtype=torch.float32),
    Case("one strided row", M=1, N=21, K=37, bias=True, residual=True, strided=True, out_dtype=torch.float32),
    Case("tall with a residual", once=True, M=130, N=24, K=16, bias=True, residual=True),
    large(**LARGE, bias=True, residual=True, scale=0.22),
    large("one long row", M=1, N=5, K=10944),  # as long as DeepSeek-V2-Lite's longest
    model("decode", decode=True, M=1, N=2048, K=2048, residual=True),
    bench("head", M=1, N=102400, K=2048),
    model("batch decode", decode=True, M=32, N=1280, K=5120, bias=True, residual=True),
    model("qkv", M=1500, N=3840, K=1280),
    model("up", M=1500, N=5120, K=1280),
    model("down", M=1500, N=1280, K=5120),
    bench("batch", M=48000, N=1280, K=1280, bias=True, residual=True),
    bench("square", M=8192, N=8192, K=8192),
    cost=product_cost,
    dots=True,
    mistakes=[first_tile_only],
)
def linear(
    make: Maker,
    M: int,
    N: int,
    K: int,
    bias: bool = False,
    residual: bool = False,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
) -> Arguments:
    extras = make.bias(N) if bias else None, make.input(M, N) if residual else None
    return make.input(M, K), make.weight(N, K), *extras, scale, out_dtype


@cases(
    *MATRICES,
    Case("batched", batch=3, M=19, N=21),
    Case("strided batch", batch=2, M=21, N=19, strided=True),
    Case("tall", once=True, M=270, N=3),
    Case("wide", once=True, M=3, N=270),
    traffic(M=256, N=256),
    large(batch=2, M=150, N=270),
    model(M=1500, N=1280),
    bench(M=8192, N=16384),
    bench("batch", batch=8, M=4096, N=4096),
)
def transpose(make: Maker, M: int, N: int, batch: int | None = None) -> Arguments:
    return (make.input(batch, M, N) if batch else make.input(M, N),)


@cases(
    *PRODUCTS,
    Case("fp32 output", M=3, N=21, K=37, out_dtype=torch.float32),
    Case("added to c", M=19, N=21, K=37, c="narrow"),
    Case("strided c", M=19, N=21, K=19, c="narrow", strided=True),
    Case("fp32 c", M=19, N=21, K=37, c="fp32"),
    Case("c all but cancels the product", M=5, N=21, K=37, c="cancelling"),
    Case("nothing to add to c", M=3, N=21, K=0, c="fp32"),
    large(**LARGE, c="fp32"),
    model(M=512, N=2048, K=2048),
    model("gradient", M=2048, N=1408, K=512, c="fp32"),
    bench(M=4096, N=4096, K=7168),
    cost=product_cost,
    dots=True,
    mistakes=[wrong_gemm, first_tile_only],
)
def gemm_nt(
    make: Maker, M: int, N: int, K: int, c: str | None = None, out_dtype: torch.dtype | None = None
) -> Arguments:
    a, b = make.input(M, K), make.weight(N, K)
    if c is None:
        return a, b, None, out_dtype
    if c == "cancelling":
        # The result is so small that any rounding to 16 bits shows. TF32 does no harm, as it holds bf16 exactly.
        a, b = make.place(a.bfloat16()), make.place(b.bfloat16())
        return a, b, make.place(make.normal(M, N) / 100 - a.float() @ b.float().T, torch.float32), None
    return a, b, make.place(make.normal(M, N), torch.float32 if c == "fp32" else None), None


@cases(
    *PRODUCTS,
    Case("no bias", M=3, N=21, K=37, bias=False),
    large(**LARGE),
    model(M=1500, N=5120, K=1280),
    bench("batch", M=24000, N=5120, K=1280),
    dots=True,
    mistakes=[first_tile_only, approximate_gelu],
)
def linear_gelu(make: Maker, M: int, N: int, K: int, bias: bool = True) -> Arguments:
    return make.input(M, K), make.weight(N, K), make.bias(N) if bias else None


@cases(
    *PRODUCTS,
    large(**LARGE),
    model("decode", decode=True, M=1, N=6144, K=2048),
    model(M=512, N=6144, K=2048),
    dots=True,
    mistakes=[first_tile_only, swapped_halves],
)
def linear_swiglu(make: Maker, M: int, N: int, K: int) -> Arguments:
    return make.input(M, K), make.weight(2 * N, K)


@cases(
    *PRODUCTS,
    Case("scaled, in fp32", M=3, N=21, K=37, scale=1 / 6, out_dtype=torch.float32),
    Case("one strided row", M=1, N=21, K=37, scale=1 / 6, out_dtype=torch.float32, strided=True, magnitude=1e-3),
    large(**LARGE),
    large("one long row", M=1, N=19, K=2100),
    model("decode", decode=True, M=1, N=3648, K=2048),
    model(M=512, N=3648, K=2048),
    dots=True,
    mistakes=[first_tile_only],
)
def norm_linear(
    make: Maker, M: int, N: int, K: int, scale: float = 1.0, out_dtype: torch.dtype | None = None
) -> Arguments:
    return make.input(M, K), make.gain(K), 1e-5, make.weight(N, K), scale, out_dtype


@cases(
    *PRODUCTS,
    Case("very far from zero", M=3, N=21, K=37, mean=3000, slack=2, **CANCELLATION),
    Case("one strided row", M=1, N=21, K=37, mean=3, strided=True),
    Case("one row of logits", M=1, N=21, K=37, logits=True, magnitude=1e-3),
    large(**LARGE),
    large("one long row", M=1, N=19, K=2100),
    model("decode", decode=True, M=1, N=3840, K=1280),
    model(M=1500, N=3840, K=1280),
    dots=True,
)
def layer_norm_linear(make: Maker, M: int, N: int, K: int, mean: float = 0, logits: bool = False) -> Arguments:
    """Whisper's head has no bias, and its logits are in fp32."""
    norm = make.input(M, K).add_(mean), make.gain(K), make.bias(K), 1e-5
    return *norm, make.weight(N, K), *((None, torch.float32) if logits else (make.bias(N), None))


@cases(
    Case("tiny", M=16, heads=1, N=16, K=16),
    Case("several tiles", M=32, heads=2, N=32, K=48),
    ragged(M=3, heads=3, N=21, K=37),
    Case("strided", M=3, heads=3, N=21, K=37, strided=True),
    Case("deep", M=16, heads=1, N=16, K=2100),
    large(M=140, heads=1, N=140, K=270),
    model(M=32, heads=16, N=128, K=512),
    cost=lambda x, weight: Cost(2 * len(x) * weight.numel(), [(weight, weight.nbytes)]),
    dots=True,
    mistakes=[first_tile_only],
)
def head_linear(make: Maker, M: int, heads: int, N: int, K: int) -> Arguments:
    return make.input(M, heads, K), make.weight(heads, N, K)


@cases(
    Case("tiny", batch=1, frames=16, N=16, K=16, taps=1),
    Case("three taps", batch=2, frames=32, N=16, K=32),
    ragged(batch=2, frames=19, N=21, K=19),
    Case("every second frame", batch=2, frames=37, N=16, K=19, stride=2),
    Case("five taps", batch=1, frames=9, N=5, K=7, taps=5),
    Case("few frames", once=True, batch=1, frames=3, N=5, K=70),
    Case("strided", batch=2, frames=19, N=7, K=19, strided=True),
    large(batch=1, frames=270, N=140, K=70, stride=2),
    model(batch=4, frames=3000, N=1280, K=1280, stride=2),
    cost=lambda x, weight, bias, stride: Cost(
        2 * len(x) * -(-x.shape[1] // stride) * weight.numel(), [(weight, weight.nbytes)]
    ),
    dots=True,
    mistakes=[first_tile_only],
)
def conv1d(make: Maker, batch: int, frames: int, N: int, K: int, taps: int = 3, stride: int = 1) -> Arguments:
    return make.input(batch, frames, K), make.weight(N, taps, K), make.bias(N), stride
