"""NVIDIA's compute-sanitizer, over small models on the tuned kernels, and over the kernels in CUDA C."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from families import SMALL

RUN = """
import sys
from pathlib import Path
from families import load, our_run, sample_input
from hw_kernels.plan import Plan

model = load(Path(sys.argv[1]), "tuned", device="cuda", dtype="bf16").with_plan(Plan("tuned", graphs=False))
for sizes in ([30], [9, 20]) if sys.argv[2] == "whisper" else ([300], [9, 20], range(2, 7), range(2, 20)):
    _, logits = our_run(model, [sample_input(sys.argv[2], size) for size in sizes], steps=3)
    assert logits.isfinite().all()
"""
MLA_PAGES = """
import torch
from hw_course.cases import TABLE
from hw_course.cases.judge import bound
from hw_course.cases.table import Case

case = Case("", lengths=range(0, 600, 32), heads=20, widths=(512, 64, 128, 128), page=64)
bound("absorbed_mla", "tuned")(*TABLE["absorbed_mla"].arguments(case, torch.bfloat16, torch.device("cuda")))
torch.cuda.synchronize()
"""
CUDA_C = """
import torch
from hw_course.cases import TABLE
from hw_course.cases.judge import bound
from hw_kernels.cuda.naive_matmul import naive_matmul
from hw_kernels.languages import LANGUAGES

for op in LANGUAGES["cuda"].answers:
    for case in TABLE[op].cases:
        for dtype in (torch.float32, torch.bfloat16) * case.small:
            arguments = TABLE[op].arguments(case, dtype, torch.device("cuda"))
            bound(op, "cuda")(*arguments)
            if op == "linear":
                naive_matmul(*arguments[:2])
torch.cuda.synchronize()
"""

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="compute-sanitizer is not on the PATH"),
]


@pytest.mark.parametrize("name", ["granite", "deepseek-v2-lite", "whisper"])
def test_no_access_is_out_of_bounds(small, name):
    assert_clean(RUN, small(name)[1], SMALL[name]["model_type"])


def test_no_access_is_out_of_bounds_at_deepseeks_widths():
    assert_clean(MLA_PAGES)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_cuda_c_kernels(needs, tool):
    needs("cuda")
    assert_clean(CUDA_C, tool=tool)


def assert_clean(code, *arguments, tool="memcheck"):
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    # With PyTorch's allocator, a stray access would land inside one of its large blocks, and go unseen.
    environment = os.environ | {"PYTHONPATH": path, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    command = [
        "compute-sanitizer",
        f"--tool={tool}",
        "--error-exitcode=1",
        "--target-processes=application-only",  # and not each run of the compiler
        "--launch-timeout=300",  # if importing torch takes longer than this, the program waits for ever
        "--report-api-errors=no",  # cuda-bindings probes the driver for functions that it may lack
        "--kernel-name-exclude=kns=at6native",  # PyTorch's own kernels are many, and slow to instrument
        sys.executable,
        "-c",
        code,
        *arguments,
    ]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0 and re.search("SUMMARY: 0 (errors|hazards)", result.stdout), (
        result.stdout[-2000:] + result.stderr[-2000:]
    )
