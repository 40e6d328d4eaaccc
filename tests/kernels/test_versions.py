"""A Triton that we have not tried gets one line."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import triton

from hw_kernels.versions import REQUIREMENT, TRIED, untried_triton

NEWER = "import triton; triton.__version__ = '3.10.0'"
CHANGED = f"{NEWER}; import triton.runtime.interpreter as stock; del stock._LangPatchScope"
BENCH = "bench", "llm", "--kernels", "decoder.0:swiglu=example", "--device", "cpu"
CHECK = "check", "gelu", "--solution", "--device", "cpu"


def test_the_requirement_is_the_range_that_was_tried():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert REQUIREMENT in [each.partition(";")[0] for each in project["dependencies"]]
    assert f"triton>={TRIED[0]},<3.{int(TRIED[-1].removeprefix('3.')) + 1}" == REQUIREMENT


@pytest.mark.parametrize(
    ("version", "tried"),
    [("3.5.1", False), ("3.6.0", True), ("3.9.2+git1a2b", True), ("3.60.0", False), ("4.0.0", False)],
)
def test_which_versions_were_tried(monkeypatch, version, tried):
    monkeypatch.setattr(triton, "__version__", version)
    assert (untried_triton() is None) == tried


def test_the_doctor_says_so(hw, monkeypatch):
    monkeypatch.setattr(triton, "__version__", "3.10.0")
    (finding,) = (each for each in json.loads(hw("doctor", "--json")[1]) if each["name"] == "triton")
    assert not finding["works"] and "3.10.0 is outside the tested range" in finding["detail"]


@pytest.mark.slow
@pytest.mark.parametrize("command", [BENCH, CHECK], ids=lambda words: words[0])
@pytest.mark.parametrize(("triton_is", "code"), [(NEWER, 0), (CHANGED, 3)], ids=["newer", "changed"])
def test_the_first_launch_says_so_once(command, triton_is, code, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(triton_is)  # every Python runs this file, and so does a command's child
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    done = subprocess.run([sys.executable, "-m", "hw_course", *command], capture_output=True, text=True)
    (line,) = (line for line in done.stderr.splitlines() if not line.endswith(" ..."))
    assert done.returncode == code and "3.10.0 is outside the tested range" in line
