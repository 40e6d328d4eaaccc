"""Cases for the first kernels."""

import torch

from hw_course.cases.inputs import Maker
from hw_course.cases.mistakes.rows import blocks_of_the_row, misplaced_casts
from hw_course.cases.table import Arguments, Case, bench, cases, large, model, ragged, traffic

VECTORS = (
    Case("tiny", N=16),
    Case("several blocks", N=64),
    ragged(N=37),
    Case("short", N=3),
    Case("long", once=True, N=1100),
    traffic(N=10_000),
    large(N=20_001),
)
MATRICES = (
    Case("tiny", M=16, N=16),
    Case("several tiles", M=32, N=48),
    ragged(M=19, N=37),
    Case("one row", M=1, N=37),
    Case("one column", M=37, N=1),
    Case("strided", M=19, N=37, strided=True),
)


@cases(*VECTORS, model(N=512 * 2048), bench(N=2**27))
def vector_add(make: Maker, N: int) -> Arguments:
    return make.input(N), make.input(N)


@cases(*VECTORS, model(N=512 * 2048), bench(N=2**27))
def saxpy(make: Maker, N: int) -> Arguments:
    return make.input(N), make.input(N), -1.7


@cases(
    Case("tiny", shape=(1, 16)),
    Case("several blocks", shape=(3, 64)),
    ragged(shape=(3, 37)),
    Case("narrow", shape=(4, 3)),
    Case("strided", shape=(4, 37), strided=True),
    Case("wide", shape=(2, 1100)),
    Case("large values first", shape=(1, 1100), start=2048),
    large(shape=(3, 9001)),
    model(shape=(512, 2048)),
    bench(shape=(32768, 4096)),
    mistakes=[blocks_of_the_row],
)
def row_sum(make: Maker, shape: tuple[int, ...], start: float = 0) -> Arguments:
    x = make.input(*shape).add_(2)  # a sum near zero would be mostly rounding error
    x[:, :16] += start  # in 16 bits, a sum that starts this high loses every later value
    return (x,)


@cases(
    *MATRICES,
    traffic(M=256, N=256),
    large(M=150, N=270),
    model(M=1500, N=1280),
)
def add_bias(make: Maker, M: int, N: int) -> Arguments:
    return make.input(M, N), make.bias(N)


# Every step is exact in fp32, so a kernel that rounds only once, at the end, matches the reference exactly.
@cases(*VECTORS, Case("loud", N=37, loud=True), model(N=30 * 16_000), error=1e-6, mistakes=[misplaced_casts])
def stereo_to_mono(make: Maker, N: int, loud: bool = False) -> Arguments:
    """Only in the loud case is the sum of two samples too large for an int16."""
    sound = make.normal(2, N).tanh() * 16_000
    left, right = sound.abs() + 16_000 if loud else sound
    return make.integers(left, torch.int16), make.integers(right, torch.int16), make.dtype
