"""Every kernel compiles, at the models' sizes, for cards that are not here."""

import pytest
import torch

from hw_course.cases import TABLE
from hw_course.cases.judge import bound
from hw_kernels.backends import PACKAGE, op_files
from hw_kernels.cards import H100, RTX_4090, RTX_5090
from hw_kernels.cpu.compiler import compiling_for

KERNELS = [(backend, op) for backend in ("example", "tuned") for op in sorted(op_files(PACKAGE / backend))]
TARGETS = [
    pytest.param(card, dtype, id=f"sm_{card.capability}-{name}", marks=[] if quick else [pytest.mark.slow])
    for card in (RTX_4090, H100, RTX_5090)
    for name, dtype in (("bf16", torch.bfloat16), ("fp32", torch.float32))
    for quick in [card is H100 and name == "bf16"]
]


@pytest.mark.parametrize(("card", "dtype"), TARGETS)
@pytest.mark.parametrize(("backend", "op"), KERNELS)
def test_compiles_within_shared_memory(backend, op, card, dtype):
    entry = TABLE[op]
    for case in entry.cases:
        if case.model_sized:
            with compiling_for(card) as kernels:
                bound(op, backend)(*entry.blank_arguments(case, dtype))
            assert kernels
            assert max(kernel.metadata.shared for kernel in kernels) <= card.shared_memory, case.name
