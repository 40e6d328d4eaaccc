"""Whisper's prompt, its timestamps, noise and loops, with the trained whisper-tiny."""

import json
from types import SimpleNamespace

import pytest
import torch
import transformers

from families import SMALL, load, random_model, sample_input, save
from hw_asr.audio import SAMPLE_RATE
from hw_asr.loops import start_of_loop
from hw_asr.recognizer import ClipState, Piece
from hw_asr.timestamps import TICK, Timestamps, finished_part
from hw_asr.transcribe import load_audio, load_recognizer
from hw_asr.whisper_prompt import Prompt
from hw_course.bench.data import find_clips
from hw_course.harness.word_errors import word_error_rate
from hw_llm_decode.checkpoint import Checkpoint

ENGLISH, GERMAN, TRANSLATE, TRANSCRIBE, NO_TIMESTAMPS = 50259, 50261, 50358, 50359, 50363


@pytest.fixture(scope="module")
def whisper():
    return load_recognizer("whisper-tiny", "torch", "cpu")


def noise(seconds):
    return 0.1 * torch.randn(seconds * SAMPLE_RATE, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("changes", "language", "task"),
    [
        ({}, None, TRANSCRIBE),
        (None, "en", TRANSCRIBE),  # no file: the forced tokens of config.json are used
        ({"only": {"forced_decoder_ids": [[1, None], [2, TRANSCRIBE]]}}, None, TRANSCRIBE),
        ({"only": {"forced_decoder_ids": [[1, GERMAN], [2, TRANSLATE], [3, NO_TIMESTAMPS]]}}, "de", TRANSLATE),
        ({"language": "german"}, "de", TRANSCRIBE),
        ({"language": "<|de|>", "task": "translate"}, "de", TRANSLATE),
    ],
)
def test_a_fine_tunes_prompt_is_obeyed(whisper, tmp_path, changes, language, task):
    for file in whisper.weights.checkpoint.folder.iterdir():
        (tmp_path / file.name).symlink_to(file)
    settings = json.loads((file := tmp_path / "generation_config.json").read_text())
    file.unlink()
    if changes is not None:
        file.write_text(json.dumps(changes.get("only") or settings | changes))
    prompt = Prompt(Checkpoint(str(tmp_path)))
    assert (prompt.start, prompt.languages["en"], len(prompt.languages)) == (50258, ENGLISH, 99)
    assert (prompt.language, prompt.after_the_language(timestamps=False)) == (language, [task, NO_TIMESTAMPS])


@pytest.mark.parametrize("seed", range(5))
def test_the_rules_for_timestamps_are_transformers(seed):
    end, zero, vocabulary, generator = 20, 22, 150, torch.Generator().manual_seed(seed)
    settings = SimpleNamespace(no_timestamps_token_id=zero - 1, eos_token_id=end, max_initial_timestamp_index=5)
    theirs = transformers.WhisperTimeStampLogitsProcessor(settings, begin_index=0)
    rules, ids = Timestamps(3, vocabulary, end, zero, torch.device("cpu")), torch.zeros(3, 0, dtype=torch.int64)
    for step in range(30):
        logits = 3 * torch.randn(3, vocabulary, generator=generator) - (torch.arange(vocabulary) - zero).relu() / 20
        logits[:, end] = -50
        allowed = rules.after(ids[:, -1:], logits) if step else rules.first(logits, 5)
        assert allowed.equal(theirs(ids, logits))
        ids = torch.cat([ids, allowed.argmax(dim=1, keepdim=True)], dim=1)


@pytest.mark.parametrize(
    ("ids", "words", "ticks"),
    [
        ([100, 1, 2, 900, 900, 3, 1550], [1, 2, 3], 1500),
        ([100, 1, 2, 1550, 1550, 3], [1, 2], 1450),  # the last segment is unfinished
        ([100, 1, 2, 900], [1, 2], 800),  # much of the window is left
        ([100, 1, 2], [1, 2], 1500),
        ([], [], 1500),
    ],
)
def test_the_next_window_starts_after_the_last_finished_segment(ids, words, ticks):
    assert finished_part(ids, zero=100, window=1500 * TICK) == (words, ticks * TICK)


@pytest.mark.parametrize("period", [1, 5, 40])
def test_a_loop_is_cut_after_its_first_phrase(period):
    ids = [900, 901, *list(range(period)) * 300][:220]
    assert start_of_loop(ids, 30 * SAMPLE_RATE) == 2 + period
    assert start_of_loop(ids[:150], 30 * SAMPLE_RATE) is None  # a person could have said this much
    assert start_of_loop(list(range(400)), SAMPLE_RATE) is None


@pytest.mark.parametrize("seconds", [6, pytest.param(40, marks=pytest.mark.slow)])
def test_the_language_is_taken_from_speech_and_not_from_noise(whisper, seconds):
    clips = (find_clips() * 2)[:6]
    audio = torch.cat([noise(seconds), torch.zeros(SAMPLE_RATE), *(load_audio(clip.path) for clip in clips)])
    (heard,) = whisper.transcribe([audio])
    assert len(audio) > 30 * SAMPLE_RATE and heard.language == "en"
    assert word_error_rate([" ".join(clip.transcript for clip in clips)], [heard.text], ["en"]).rate < 0.06


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_long_and_short_clips_in_one_call_each_get_their_own_tokens(tmp_path, device):
    save(random_model(SMALL["whisper"]), tmp_path, seconds=2)
    (tmp_path / "generation_config.json").write_text(json.dumps({"no_timestamps_token_id": 109, "eos_token_id": 100}))
    clips = [sample_input("whisper", size, seed) for seed, size in enumerate((90, 20, 50, 120))]
    alone, together = load(tmp_path, "torch"), load(tmp_path, "torch", device=device, dtype="fp32")
    assert [piece.is_timed for piece in alone.pieces(clips)] == [True, False, True, True]
    assert together.transcribe(clips, batch=2) == [alone.transcribe([clip])[0] for clip in clips]


def test_a_model_that_loops_is_stopped_with_a_warning(tmp_path, capsys):
    config = SMALL["whisper"] | {"max_target_positions": 400, "eos_token_id": None}
    model, steps = load(save(random_model(config), tmp_path, seconds=2), "torch"), []
    model.decoder.norm[0].zero_()  # the logits no longer depend on anything
    (heard,) = model.transcribe([sample_input("whisper", 20)], watch=lambda session, step: steps.append(step))
    assert (len(heard.token_ids), len(steps)) == (1, 64) and "repeated a phrase" in capsys.readouterr().err


@pytest.mark.parametrize("level", [0, 0.01])
def test_a_long_silence_before_or_between_sentences_adds_no_words(whisper, level):
    (clip, *_), silence = find_clips(), level * noise(29)
    sentence, times = load_audio(clip.path), 2 if level else 1
    (heard,) = whisper.transcribe([torch.cat([sentence, silence, sentence][-1 - times :])])
    assert word_error_rate([" ".join([clip.transcript] * times)], [heard.text], ["en"]).rate == 0


def test_a_loop_is_found_although_its_timestamps_advance(whisper):
    ids = [token for tick in range(0, 1200, 20) for token in (50364 + tick, 264, 3535, 295, 11925, 11, 50384 + tick)]
    assert whisper._start_of_loop(ids, Piece(noise(30), ClipState(0, "en"))) == 8


def test_loud_noise_alone_gives_no_text(whisper):
    assert whisper.transcribe([noise(6)])[0].text == ""
