"""A test for each exercise: what `pytest --kernels` collects."""

import pytest

from hw_course.check.run import check, files_of
from hw_course.check.verdict import PASS, UNAVAILABLE


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    metafunc.parametrize("name", list(files_of(metafunc.config.getoption("--kernels"))))


def test_exercise(name: str, pytestconfig: pytest.Config) -> None:
    (verdict,) = check([name], pytestconfig.getoption("--kernels"))
    if verdict.status == UNAVAILABLE:
        pytest.skip(verdict.message)
    if verdict.status != PASS:
        pytest.fail("\n".join([f"{verdict.status}: {verdict.message}", *verdict.details]), pytrace=False)
