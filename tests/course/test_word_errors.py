from types import SimpleNamespace

import pytest

from hw_asr.recognizer import Transcript
from hw_course.bench.data import SAMPLES
from hw_course.bench.row import Row
from hw_course.bench.show import benchmark_document
from hw_course.compare.columns import comparison_document
from hw_course.compare.result import Comparison, Trial
from hw_course.handout.kit import taken
from hw_course.harness.accuracy import Accuracy
from hw_course.harness.model_workload import SpeechWorkload
from hw_course.harness.word_errors import SPELLINGS, WordErrors, word_error_rate, words_of
from hw_course.reports.report import Report

pytest.importorskip("jiwer")


@pytest.mark.parametrize(
    ("said", "heard", "language", "rate"),
    [
        ("colour", "Color.", "en", 0),
        ("colour", "Color.", "English", 0),
        ("“Colour”", "color", None, 0),
        ("one two three", "1, 2, 3.", "en", 3),
        ("schon um acht", "schön acht", "de", 2 / 3),
        ("schon um acht", "schön acht", None, 2 / 3),
        ("schon um acht", "schon acht", "de", 1 / 3),
        ("schön", "Scho\u0308n!", None, 0),
        ("砸自己的脚", "杂自己的角度。", "zh", 3 / 5),
        ("我用 GPU 算", "我用gpu算", None, 0),
        ("मेरा नाम राम है।", "मेरी नाम राम है", "hi", 1 / 4),
        ("안녕 하세요", "안녕 하세오", "ko", 1 / 2),
        ("good day", "", None, 1),
    ],
)
def test_rates_worked_out_on_paper(said, heard, language, rate):
    assert word_error_rate([said], [heard], [language]).rate == pytest.approx(rate)


@pytest.mark.parametrize("text", ["Ça va, l'été? [Musique] (rires) 5 €", "Straße – Größe!", "Привет, МИР…"])
def test_the_basic_rules_are_whispers(text):
    from transformers.models.whisper.english_normalizer import BasicTextNormalizer

    assert words_of(text, english=False) == BasicTextNormalizer()(text).split()


def test_clips_are_weighted_by_their_words_and_the_worst_is_kept():
    said, heard = ["Yes", "Er kommt um acht.", "[music]"], ["No", "Sie kommt acht", "thanks"]
    errors = word_error_rate(said, heard, ["en", "de", "en"])
    assert errors == WordErrors(4 / 5, 1, "er kommt um acht", "sie kommt acht")


def test_no_words_give_no_rate():
    assert word_error_rate(["[music]"], ["hello"], ["en"]) is None


@pytest.mark.parametrize(("given", "detected", "rate"), [(None, "de", 1 / 3), (None, "en", 0), ("German", None, 1 / 3)])
def test_the_benchmark_follows_the_language_and_reads_no_file_of_the_model(tmp_path, given, detected, rate):
    (tmp_path / "a.flac").write_bytes((SAMPLES / "bakery.flac").read_bytes())
    (tmp_path / "a.txt").write_text("schon um acht")
    weights, scores = SimpleNamespace(checkpoint=SimpleNamespace(random=False)), Accuracy()
    workload = SpeechWorkload(weights, 1, 0, tmp_path, language=given)
    workload.prepare()
    workload.score(None, [Transcript("Schon acht.", [], detected)], scores)
    assert scores.wer == pytest.approx(rate)


def test_both_commands_show_the_normalised_texts():
    scores = {"wer": 3.0, "wer_clip": "a.wav", "wer_said": "123", "wer_heard": "1 2 3"}
    machine = {"device": "cpu", "torch": "2", "triton": None}
    rows = [Row("whisper", plan, "asr", "trained", "fp32", 1, **scores) for plan in ("torch", "tuned")]
    trials = [Trial(plan, plan, **scores) for plan in ("torch", "tuned")]
    comparison = Comparison(machine, trials, "", "whisper", "asr", "trained", "fp32", "", "", "op", "untimed", [])
    for document in benchmark_document(Report(machine, rows)), comparison_document(comparison):
        lines = [line for part in document.parts for line in getattr(part, "lines", [])]
        assert lines == [("clip", "a.wav (in torch, tuned)"), ("said", "123"), ("heard", "1 2 3")]


def test_a_handout_has_the_spelling_table_and_its_licence():
    assert {SPELLINGS, SPELLINGS.with_name("LICENSE")} <= set(taken())
