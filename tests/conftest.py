import json
import os
from functools import cache
from pathlib import Path

import pytest
import torch

SHARED = Path(__file__).parents[2] / "shared"

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"  # likewise in the processes that tests start


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--record", type=Path, help="write the figures that tests record to this JSON file")


def pytest_terminal_summary(terminalreporter, config):
    if file := config.getoption("--record"):
        passed = [report for report in terminalreporter.getreports("passed") if report.user_properties]
        figures = {report.nodeid.partition("[")[2][:-1]: dict(report.user_properties) for report in passed}
        file.write_text(json.dumps(figures, indent=2, sort_keys=True) + "\n")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="slow: run with --slow"))
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "speech").is_dir():
        pytest.skip("the public recordings are not in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A family's name -> transformers' model, and the folder that it saved itself to, in shards."""
    import families

    @cache
    def made(name):
        model = families.random_model(families.SMALL[name])
        return model, families.save(model, tmp_path_factory.mktemp(name), seconds=2, max_shard_size="60KB")

    return made


@pytest.fixture
def needs():
    """Skips unless a kernel language is installed."""
    from hw_kernels.languages import LANGUAGES

    def language(name):
        if not LANGUAGES[name].installed:
            (pytest.fail if os.environ.get("HW_NEEDS_LANGUAGES") else pytest.skip)(
                f"the extra '{name}' is not installed"
            )

    return language


@pytest.fixture
def hw(capfd):
    """Runs a command in this process -> its exit code, standard output and standard error."""
    from hw_course.cli import run

    def command(*arguments):
        capfd.readouterr()
        return run([str(argument) for argument in arguments]), *capfd.readouterr()

    return command


@pytest.fixture(autouse=True)
def _free_gpu_memory():
    """Workers share one card."""
    yield
    torch.cuda.empty_cache()
