"""NVIDIA's compute-sanitizer, over small models on the tuned kernels."""

import os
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
for sizes in ([300] if sys.argv[2] != "whisper" else [30], [9, 20]):
    _, logits = our_run(model, [sample_input(sys.argv[2], size) for size in sizes], steps=3)
    assert logits.isfinite().all()
"""


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="compute-sanitizer is not on the PATH")
@pytest.mark.parametrize("name", ["granite", "deepseek-v2-lite", "whisper"])
def test_no_access_is_out_of_bounds(small, name):
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    # With PyTorch's allocator, a stray access would land inside one of its large blocks, and go unseen.
    environment = os.environ | {"PYTHONPATH": path, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    command = [
        "compute-sanitizer",
        "--error-exitcode=1",
        "--kernel-name-exclude=kns=at6native",  # PyTorch's own kernels are many, and slow to instrument
        sys.executable,
        "-c",
        RUN,
        small(name)[1],
        SMALL[name]["model_type"],
    ]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0 and "ERROR SUMMARY: 0 errors" in result.stdout, (
        result.stdout[-2000:] + result.stderr[-2000:]
    )
