"""From records to points, flags, the gradebook and the leaderboard."""

import csv
import re
from dataclasses import replace

import pytest
import torch

from hw_course.cases import TABLE
from hw_course.check.attempt import Question
from hw_course.check.course import course_in, exercise
from hw_course.check.marking import Marked
from hw_course.check.reply import Reply
from hw_course.check.templates import starting_code
from hw_course.grade import marking
from hw_course.grade.feedback import feedback
from hw_course.grade.gradebook import flag_likenesses, gradebook_csv, scored
from hw_course.grade.grader import Grader
from hw_course.grade.leaderboard import boards, leaderboard_html
from hw_course.grade.likeness import fingerprint, published
from hw_course.grade.models import model_for
from hw_course.grade.records import Mark, Record, Records, digest_of
from hw_course.grade.submissions import Submission
from hw_course.grade.syllabus import Speed, Syllabus, read_syllabus
from hw_course.harness.machine import Ceilings
from students import GELU, edited, write

SYLLABUS = Syllabus(exercises=("gelu", "swiglu", "mlp"), speed=Speed(full=1, zero=4))


def student(name, *ratios, gpu="H100"):
    """A ratio of None is a wrong kernel."""
    marks = [
        Mark(op, "PASS" if ratio else "FAIL", "", for_speed=True, time_us=ratio and 10 * ratio, example_us=10)
        for op, ratio in zip(("gelu", "swiglu"), ratios, strict=True)
    ]
    marks = marks if gpu else [Mark(mark.name, mark.status, "") for mark in marks]
    return scored(name, Record(gpu, 1, [*marks, Mark("mlp", "PASS", "")]), SYLLABUS)


@pytest.mark.parametrize(
    ("ratios", "gpu", "points"),
    [
        ((0.5, 1), "H100", (60, 30, 90)),
        ((2, 2), "H100", (60, 15, 75)),
        ((4, 99), "H100", (60, 0, 60)),
        ((1, None), "H100", (40, 15, 55)),
        ((1, None), None, (40, None, 40)),
    ],
)
def test_points(ratios, gpu, points):
    row = student("Ada", *ratios, gpu=gpu)
    assert (row.correctness, row.speed, row.subtotal) == points
    assert ("Speed: not scored" in feedback(row, SYLLABUS)) == (gpu is None)


def test_a_huge_message_keeps_its_start_and_its_end():
    row, huge = student("Ada", 1, None), f"ValueError: {'x ' * 10**6}at gelu.py:7"
    row.marks[1] = Mark("swiglu", "FAIL", huge, details=["again"] * 10**5, likely_mistake=huge)
    text = feedback(row, SYLLABUS)
    assert len(text) < 20_000 and "ValueError" in text and "gelu.py:7" in text and "left" in text


def test_only_right_kernels_are_ranked_and_only_within_one_gpu():
    rows = [student("A", 2, 2), student("B", 0.5, None), student("C", 1, 4.001), student("D", 1, 1)]
    rows += [student("E", 9, 9, gpu="RTX 4090"), student("F", 1, 1, gpu=None)]

    def places(ranking):
        return [f"{place}{entry.name}" for place, entry in ranking]

    hopper, ada = boards(rows, SYLLABUS)
    assert places(hopper.overall) == ["1D", "2A", "2C"]
    assert places(hopper.exercises["gelu"]) == ["1B", "2C", "2D", "4A"]
    assert places(hopper.exercises["swiglu"]) == ["1D", "2A", "3C"]
    assert (ada.gpu, places(ada.overall)) == ("RTX 4090", ["1E"])
    assert "Nothing is ranked" in leaderboard_html(rows[-1:], SYLLABUS)


@pytest.mark.parametrize("name", ["=SUM(A1)", "+1", "-1", "@me", '<script>"a",b</script>', "{{ 7 * 7 }}"])
def test_a_name_stays_text(name):
    rows, syllabus = [student(name, 1, 1)], replace(SYLLABUS, title=name)
    (line,) = csv.DictReader(gradebook_csv(rows, syllabus, {}).splitlines())
    assert line["name"] == (name if name[0] in "<{" else f"'{name}")
    page = leaderboard_html(rows, syllabus)
    assert "<script" not in page and re.sub("<.*", "&lt;script", name) in page


def test_comments_names_and_the_launcher_do_not_disguise_an_answer():
    disguised = edited(
        GELU, "offsets", "i", "gelu_kernel", "k", "1024", "512", "    # SOLUTION", '    """Mine."""\n    #'
    )
    assert fingerprint(exercise("gelu"), disguised.replace("\n", "\r\n").encode()) in published(exercise("gelu"))
    assert fingerprint(exercise("gelu"), edited(GELU, "x * 0.5 *", "0.5 * x *").encode()) not in published(
        exercise("gelu")
    )


def test_every_answer_is_recognised_and_no_template_is():
    for name in course_in(None):
        assert fingerprint(exercise(name), exercise(name).answer.read_bytes()) in published(exercise(name))
        assert fingerprint(exercise(name), starting_code(exercise(name))) is None


def test_a_large_group_is_flagged_in_a_few_words():
    rows = [student(f"S{number}", 1, 1) for number in range(300)]
    for row in rows:
        row.marks[0].fingerprint = "the same"
    flag_likenesses(rows, SYLLABUS)
    assert rows[1].flags == ["gelu matches S0 and S2 and S3 and 296 more"]


def test_every_exercise_of_the_two_assignments_is_marked_in_a_model():
    assert [name for name in read_syllabus(None).exercises if not model_for(name)] == []


def test_a_cpus_record_stands_until_a_gpus_replaces_it(tmp_path):
    write(tmp_path / "Ada/gelu.py", GELU)
    ada, records = Submission("Ada", tmp_path / "Ada"), Records(tmp_path)
    cpu, gpu = (Grader(SYLLABUS, records, device) for device in ("cpu", "cuda"))
    digest = digest_of({"gelu": GELU.encode()}, SYLLABUS)
    record = Record(None, 1, [Mark("gelu", "PASS", "")])
    records.save("Ada", digest, record)
    assert (cpu.is_waiting(ada), gpu.is_waiting(ada)) == (False, True)
    assert gpu.row(ada, None).correctness == 60 and "run again" in gpu.row(ada, None).problem
    records.save("Ada", digest, replace(record, gpu="H100"))
    assert (cpu.is_waiting(ada), gpu.is_waiting(ada)) == (False, False)


def test_a_time_is_believed_only_with_the_right_result_and_near_enough_the_floor(monkeypatch):
    question = Question("gelu", TABLE["gelu"].cases[1], torch.float32, 0)
    (x,) = question.arguments()
    monkeypatch.setattr(marking, "ceilings", lambda *_: Ceilings(2 * x.nbytes / 10e-6, 1e15))  # a floor of 10 µs

    def believed(output, us):
        unwritten = torch.zeros_like(x, dtype=torch.bool)
        return marking.checked_time(Marked(question, Reply([output], [unwritten], evidence={"us": us})))

    right = torch.nn.functional.gelu(x)
    assert believed(right, 6) == 6
    for output, us, reason in ((right, 4, "the card needs 10"), (right, float("nan"), "nan"), (x, 20, "are wrong")):
        with pytest.raises(marking.Failure, match=reason):
            believed(output, us)


def test_a_record_of_schema_1_still_counts(tmp_path):
    (tmp_path / "Ada.84d17bcbade9f099.json").write_text(
        """{"schema": 1,
        "gpu": "H100", "seconds": 9.5, "marks": [{"name": "gelu", "status": "PASS", "message": "", "mistake": null,
        "details": [], "seed": 7, "fingerprint": "ab", "for_speed": true, "time_us": 20.0, "example_us": 10.0}]}"""
    )
    syllabus = replace(SYLLABUS, exercises=("gelu",))
    record = Records(tmp_path).current("Ada", digest_of({"gelu": b"kernel"}, syllabus))
    assert scored("Ada", record, syllabus).subtotal == 75
