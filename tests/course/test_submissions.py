"""The checker against kernels that are wrong, kernels that cheat, and kernels that are right in other ways."""

import pytest

from hw_course.check.course import course
from hw_course.check.exercise import SHARED_ADVICE
from hw_course.check.run import check, with_line
from hw_course.check.settings import Settings
from submissions.cheating import CHEATING
from submissions.first_kernels import FIRST_KERNEL_STYLES, WRONG_FIRST_KERNELS
from submissions.fp8 import FP8_STYLES, WRONG_FP8
from submissions.int4 import INT4_STYLES, WRONG_INT4
from submissions.languages import WRONG_LANGUAGES
from submissions.serving import SERVING_STYLES, WRONG_SERVING
from submissions.styles import STYLES
from submissions.training import WRONG_TRAINING
from submissions.workshops import WORKSHOP_STYLES, WRONG_WORKSHOPS
from submissions.wrong import WRONG
from submissions.wrong_production import WRONG_PRODUCTION

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
MISTAKEN = (
    WRONG + WRONG_PRODUCTION + WRONG_FP8 + WRONG_WORKSHOPS + WRONG_FIRST_KERNELS + WRONG_LANGUAGES + WRONG_SERVING
) + (WRONG_INT4 + WRONG_TRAINING)


def each_of(submissions):
    """Every sixth is quick; all are run with --slow."""
    marked = (
        pytest.param(each, id=each.label, marks=[pytest.mark.slow] if number % 6 else [])
        for number, each in enumerate(submissions)
    )
    return pytest.mark.parametrize("submission", list(marked))


def verdict_on(submission, folder, device):
    (folder / f"{submission.op}.py").write_text(submission.source, encoding="utf-8")
    (verdict,) = check([submission.op], str(folder), Settings(device, "sm_89", seed=1), search=False)
    return with_line(verdict) if submission.mistake and not verdict.mistake else verdict


def test_every_op_has_an_honest_mistake_that_the_checker_names():
    ops = {name for name, exercise in course().items() if exercise.is_op}
    assert ops - {each.op for each in MISTAKEN if each.mistake in SHARED_ADVICE["kernels"]} == set()


@pytest.mark.parametrize("device", DEVICES)
@each_of(MISTAKEN + CHEATING)
def test_it_fails_with_the_right_name_or_with_none(submission, device, tmp_path):
    verdict = verdict_on(submission, tmp_path, device)
    assert (verdict.status, verdict.mistake) == ("FAIL", submission.mistake), verdict.message


@pytest.mark.parametrize("device", DEVICES)
@each_of(STYLES + FP8_STYLES + WORKSHOP_STYLES + FIRST_KERNEL_STYLES + SERVING_STYLES + INT4_STYLES)
def test_another_style_passes(submission, device, tmp_path):
    verdict = verdict_on(submission, tmp_path, device)
    assert verdict.status == "PASS", verdict.message
