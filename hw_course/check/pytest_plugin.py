"""`pytest --kernels my_kernels -k softmax`: the checker's verdicts as tests, in place of any others."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--kernels", help="check this folder of kernels, as `hw check` does")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("--kernels"):
        config.args = [__file__]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.function.__name__ == test_exercise.__name__ and (folder := metafunc.config.getoption("--kernels")):
        from hw_course.check.run import files_of

        metafunc.parametrize("name", list(files_of(folder)))


def test_exercise(name: str, pytestconfig: pytest.Config) -> None:
    from hw_course.check.run import check
    from hw_course.check.verdict import PASS, UNAVAILABLE

    (verdict,) = check([name], pytestconfig.getoption("--kernels"))
    if verdict.status == UNAVAILABLE:
        pytest.skip(verdict.message)
    if verdict.status != PASS:
        pytest.fail("\n".join([f"{verdict.status}: {verdict.message}", *verdict.details]), pytrace=False)
