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
    pytest.param(H100, torch.bfloat16, id="sm_90-bf16"),
    pytest.param(H100, torch.float32, id="sm_90-fp32", marks=pytest.mark.slow),
    pytest.param(RTX_4090, torch.bfloat16, id="sm_89-bf16", marks=pytest.mark.slow),
    pytest.param(RTX_4090, torch.float32, id="sm_89-fp32", marks=pytest.mark.slow),
    pytest.param(RTX_5090, torch.bfloat16, id="sm_120-bf16", marks=pytest.mark.slow),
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
