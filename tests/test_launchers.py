"""The shell launchers, run beside a fake python and a fake nvidia-smi, and the locks that they install."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
LOCKS = ["ada", "blackwell", "cpu"]

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the launchers need a Unix shell")

# Any call whose arguments contain $BROKEN fails. A real command prints its directory, then its arguments.
FAKE_PYTHON = """#!/bin/sh
case "$*" in
    *"${BROKEN:-nothing}"*) exit 1 ;;
    *importlib.metadata*) test -n "$ACTIVE" ;;
    "-c "* | "-m pip --version") ;;
    "-m venv "*) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
    "-m pip install "*) echo "pip: $*" ;;
    *) printf '%s\\n' "$PWD" "$@"; exit "${EXIT:-0}" ;;
esac
"""
FAKE_NVIDIA_SMI = """#!/bin/sh
echo "${CARD:-No devices were found}"
test -n "$CARD"
"""


@pytest.fixture
def clone(tmp_path):
    clone = tmp_path / "my clone"
    shutil.copytree(ROOT / "scripts", clone / "scripts")
    for name in ["benchmark.sh", "test.sh", "pyproject.toml", *(f"requirements-{lock}.lock" for lock in LOCKS)]:
        shutil.copy(ROOT / name, clone)
    return clone


@pytest.fixture
def launch(tmp_path, clone):
    """Runs a launcher from outside the clone. Keywords become environment variables."""
    fakes = tmp_path / "bin"
    fakes.mkdir()
    for name, text in {"python3": FAKE_PYTHON, "nvidia-smi": FAKE_NVIDIA_SMI}.items():
        (fakes / name).write_text(text)
        (fakes / name).chmod(0o755)

    def run(*arguments, script="benchmark.sh", **variables):
        command = ["bash", f"{clone.name}/{script}", *arguments]
        env = {"PATH": f"{fakes}:{os.environ['PATH']}", **variables}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ([], []),
        (["--json"], ["--json"]),
        (["asr", "--data", "my clips"], ["asr", "--data", "my clips"]),
        (["llm"], ["llm"]),
        (["ops"], ["ops"]),
        (["tuned"], ["--kernels", "tuned"]),
        (["tuned,decoder.3=./my kernels", "llm"], ["--kernels", "tuned,decoder.3=./my kernels", "llm"]),
    ],
)
def test_benchmark_runs_in_the_callers_directory_and_leaves_stdout_to_hw(launch, tmp_path, given, passed):
    assert launch(*given).stdout.splitlines() == [str(tmp_path), "-P", "-m", "hw_course", "bench", *passed]


def test_tests_run_in_the_clone(launch, clone):
    lines = launch("--slow", "-k", "a or b", script="test.sh").stdout.splitlines()
    assert lines == [str(clone), "-m", "pytest", "-n", "2", "--dist", "loadfile", "--slow", "-k", "a or b"]


@pytest.mark.parametrize("script", ["benchmark.sh", "test.sh"])
def test_the_exit_code_is_the_commands(launch, script):
    assert launch(script=script, EXIT="2").returncode == 2


def test_an_active_environment_is_used_if_it_has_what_is_needed(launch, clone):
    assert launch(ACTIVE="yes", BROKEN="pytest-xdist").returncode == 0
    assert not (clone / ".venv").exists()
    assert launch(ACTIVE="yes", BROKEN="pytest-xdist", script="test.sh").returncode == 0
    assert (clone / ".venv").exists()


@pytest.mark.parametrize(
    ("card", "lock"),
    [
        pytest.param("", "cpu", id="no card"),
        pytest.param("[N/A], 550.54.15", "cpu", id="unknown card"),
        pytest.param("6.1, 580.65.06", "cpu", id="Pascal is in neither build"),
        pytest.param("8.0, 520.61.05", "cpu", id="driver before CUDA 12"),
        pytest.param("7.0, 580.65.06", "ada", id="CUDA 13 dropped Volta"),
        pytest.param("8.9, 525.60.13", "ada", id="Ada on a CUDA 12 driver"),
        pytest.param("12.0, 570.86.16", "ada", id="Blackwell on a CUDA 12 driver"),
        pytest.param("7.5, 580.65.06", "blackwell", id="Turing on a CUDA 13 driver"),
        pytest.param("12.0, 590.44", "blackwell", id="Blackwell on a CUDA 13 driver"),
        pytest.param("9.0, 580.65.06\n6.1, 580.65.06", "blackwell", id="the first card decides"),
    ],
)
def test_the_card_and_its_driver_choose_the_lock(launch, clone, card, lock):
    assert f"--requirement {clone}/requirements-{lock}.lock" in launch(CARD=card).stderr


def test_a_chosen_lock_is_kept_on_another_machine(launch):
    assert "requirements-ada.lock" in launch(HW_LOCK="ada").stderr
    (line,) = launch(CARD="9.0, 580.65.06").stderr.splitlines()
    assert line.startswith("Keeping the ada lock. To switch to blackwell, delete")


@pytest.mark.parametrize("changed", ["requirements-cpu.lock", "pyproject.toml"])
def test_only_a_change_installs_again(launch, clone, changed):
    assert "pip:" in launch().stderr
    assert launch().stderr == ""
    with (clone / changed).open("a") as file:
        file.write("# changed\n")
    assert "pip:" in launch().stderr


@pytest.mark.parametrize("step", ["--requirement", "--editable"])
def test_an_interrupted_install_resumes(launch, step):
    interrupted = launch(BROKEN=step)
    assert (interrupted.returncode, interrupted.stdout) == (3, "")
    resumed = launch()
    assert resumed.returncode == 0
    assert step in resumed.stderr


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"BROKEN": "version_info"}, "Python 3.11 or newer"),
        ({"PYTHON": "no-such-python"}, "Python 3.11 or newer"),
        ({"BROKEN": "ensurepip"}, "python3-venv"),
        ({"HW_LOCK": "hopper"}, "ada, blackwell or cpu"),
    ],
)
def test_an_impossible_install_gets_one_line(launch, clone, variables, advice):
    result = launch(**variables)
    (line,) = result.stderr.splitlines()
    assert advice in line
    assert (result.returncode, result.stdout) == (3, "")
    assert not (clone / ".venv").exists()


def read_lock(lock):
    """An option, such as --index-url, is no requirement and raises."""
    lines = (ROOT / f"requirements-{lock}.lock").read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


@pytest.mark.parametrize("lock", LOCKS)
def test_a_lock_holds_exact_versions_and_no_address(lock):
    for pin in read_lock(lock):
        assert [specifier.operator for specifier in pin.specifier] == ["=="], pin


@pytest.mark.parametrize("lock", LOCKS)
def test_a_lock_satisfies_pyproject(lock):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = read_lock(lock)
    for wanted in map(Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]):
        versions = [
            exact.version for pin in pins if pin.name == canonicalize_name(wanted.name) for exact in pin.specifier
        ]
        assert versions and all(version in wanted.specifier for version in versions), f"{wanted}: run scripts/lock.sh"


@pytest.mark.parametrize(
    ("lock", "torch", "triton", "cudnn"),
    [
        ("ada", "==2.10.0", "==3.6.0", "nvidia-cudnn-cu12"),
        ("blackwell", "==2.13.0", "==3.7.1", "nvidia-cudnn-cu13"),
        ("cpu", "==2.13.0", "==3.7.1", None),
    ],
)
def test_a_lock_pins_its_build(lock, torch, triton, cudnn):
    pins = {pin.name: pin for pin in read_lock(lock)}
    cuda = [name for name in pins if name.startswith(("nvidia-", "cuda-"))]
    assert (pins["torch"].specifier, pins["triton"].specifier) == (torch, triton)
    assert cudnn in cuda if cudnn else not cuda
    for name in ["triton", *cuda]:
        assert not pins[name].marker.evaluate({"sys_platform": "darwin"}), name
