"""`pytest --kernels my_kernels -k softmax`: the checker's verdicts as tests, in place of any others."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--kernels", help="check this folder of kernels, as `hw check` does")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("--kernels"):
        config.args = [str(Path(__file__).with_name("as_tests.py"))]
