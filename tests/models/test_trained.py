"""Published weights, which are downloaded on first use."""

import json

import jiwer
import pytest
import torch
import transformers
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from families import our_run, relative_error, their_logits
from hw_asr.audio import SAMPLE_RATE
from hw_asr.recognizer import Transcript
from hw_asr.transcribe import load_audio, load_recognizer
from hw_course.bench.data import find_clips, read_text
from hw_llm_decode.generate import LanguageModel, load_language_model
from hw_llm_decode.serving.server import Server
from hw_llm_decode.variant import Variant

normalize = EnglishTextNormalizer({})


@pytest.fixture(scope="module")
def whisper():
    return load_recognizer("whisper-tiny", "torch", "cpu")


def text_of(model, audio, **options):
    return model.transcribe([audio], **options)[0].text


def test_whisper_gives_transformers_logits(whisper):
    audio = load_audio(find_clips()[0].path)
    tokens, logits = our_run(whisper, [audio], steps=8)
    theirs = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny").requires_grad_(False)
    wanted = their_logits(theirs, audio, tokens[0].tolist(), 30, whisper_prompt=[50258, 50259, 50359, 50363])
    assert relative_error(logits[0], wanted).max() < 1e-4


@pytest.mark.slow
def test_whisper_gives_the_recorded_tokens(whisper, shared):
    recorded, clips = json.loads((shared / "speech/whisper-tiny.json").read_text()), find_clips(shared / "speech")
    transcripts = whisper.transcribe([load_audio(clip.path) for clip in clips], "en", batch=4)
    assert {
        clip.path.stem: {"text": each.text, "token_ids": each.token_ids}
        for clip, each in zip(clips, transcripts, strict=True)
    } == recorded


@pytest.mark.slow
@pytest.mark.parametrize("kernels", ["example", "tuned"])
def test_interpreted_kernels_transcribe_real_speech(whisper, shared, kernels):
    audio = load_audio(shared / "speech/1089/134691/1089-134691-0000.flac")
    assert text_of(whisper.with_plan(kernels), audio) == " He could wait no longer."


def test_audio_as_people_save_it(whisper, shared):
    """The resampler can change a word, so a file may differ from the recorded text by that much."""
    for name, entry in json.loads((shared / "audio-formats/transcripts.json").read_text()).items():
        text = text_of(whisper, load_audio(shared / "audio-formats" / name))
        if entry["language"] == "zh":
            assert "自己的" in text and "\ufffd" not in text
        else:
            errors = jiwer.process_words(normalize(entry["whisper_tiny"]), normalize(text))
            assert errors.wer * len(errors.references[0]) <= max(2, len(errors.references[0]) / 10), name


@pytest.mark.parametrize("samples", [0, 100, 5 * SAMPLE_RATE])
def test_nothing_to_hear_gives_no_text(whisper, samples):
    assert whisper.transcribe([torch.zeros(samples)]) == [Transcript("", [])]


@pytest.mark.parametrize("seconds", [30, 30.3, pytest.param(75, marks=pytest.mark.slow)])
def test_long_audio_loses_no_sentence_and_gains_no_tail(whisper, seconds):
    audio, said = torch.zeros(0), []
    for clip in find_clips() * 3:
        longer = torch.cat([audio, load_audio(clip.path)])
        if len(longer) <= seconds * SAMPLE_RATE:
            audio, said = longer, [*said, clip.transcript]
    audio = torch.cat([torch.zeros(int(seconds * SAMPLE_RATE) - len(audio)), audio])  # speech runs to the very end
    assert jiwer.wer(normalize(" ".join(said)), normalize(text_of(whisper, audio))) < 0.03


def test_a_language_may_be_a_code_or_a_name(whisper):
    assert [whisper.language_code(each) for each in ("de", "German", "DE", None)] == ["de", "de", "de", None]


@pytest.mark.parametrize("name", ["smollm2", pytest.param("granite", marks=pytest.mark.slow)])
def test_a_chat_gives_transformers_logits_and_tokens(name):
    model, prompts = load_language_model(name, "torch", "cpu"), ["Why is the sky blue?", "Name three rivers of Europe."]
    encoded, checkpoint = [model.encode(prompt) for prompt in prompts], model.checkpoint
    tokens, logits = our_run(model, encoded, steps=10)
    del model

    theirs = transformers.AutoModelForCausalLM.from_pretrained(checkpoint.name, dtype=torch.float32).requires_grad_(
        False
    )
    for prompt, ids, own_tokens, own_logits in zip(prompts, encoded, tokens.tolist(), logits, strict=True):
        chat = [{"role": "user", "content": prompt}]
        assert ids == checkpoint.tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        wanted = their_logits(theirs, ids, own_tokens, 0)
        assert relative_error(own_logits, wanted).max() < 1e-4
        assert wanted.argmax(dim=-1).tolist() == own_tokens


def test_a_stream_gives_whole_characters():
    model, prompt = load_language_model("smollm2", "torch", "cpu"), "砸自己的脚。" * 4
    pieces = list(model.stream(prompt, 14, raw=True))
    assert "" in pieces and "\ufffd" not in "".join(pieces)
    assert "".join(pieces) == model.generate([prompt], 14, raw=True)[0].text.rstrip("\ufffd") != ""


SMALL_EDITS = [
    "Correct the spelling, and give only the corrected text: The libary opens at nine in the morning and closes at "
    "six. Studnets may borrow up to five books for two weeks, and they must retrun them on time.",
    "Rewrite this text in the past tense: Every morning Maria walks to the station, buys a newspaper and waits for the "
    "train. She reads the news until the train reaches the city.",
    "Rename the variable x to total in this code: def add(values): x = 0; for v in values: x += v; return x",
]
NEW_WORDS = [
    "Rewrite this message so that it is more polite: Send me the report by Friday. The last one was late and had many "
    "mistakes in the tables.",
    "Rewrite this for a child: Photosynthesis is the process by which plants convert light energy into chemical energy "
    "stored in glucose.",
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "prompts, by_lookup, by_model", [(SMALL_EDITS, 0.37, 0.29), (NEW_WORDS, 0.93, 0.41)], ids=["edits", "new-words"]
)
def test_drafts_for_a_rewriting_task_save_passes(prompts, by_lookup, by_model):
    """docs/serving.md quotes these passes for each token."""
    model = load_language_model("HuggingFaceTB/SmolLM2-360M-Instruct", "torch", "cpu")
    wanted = [answer.token_ids for answer in model.generate(prompts, 64)]
    for speculate, passes in ("lookup", by_lookup), (load_language_model("smollm2", "torch", "cpu"), by_model):
        server = Server(model, max_batch=1, speculate=speculate)
        requests = [server.add(prompt, 64) for prompt in prompts]
        while server.is_busy:
            server.step()
        assert [request.token_ids for request in requests] == wanted
        assert server.passes / sum(map(len, wanted)) == pytest.approx(passes, abs=0.01)


@pytest.mark.slow
def test_granite_in_latent_form_and_in_fp8():
    model = load_language_model("granite", "torch", "cpu")
    page, prompt = model.encode(read_text(), raw=True)[:512], model.encode("Why is the sky blue?")

    def perplexity(model):
        return torch.nn.functional.cross_entropy(model.score(page)[:-1], torch.tensor(page[1:])).exp().item()

    latent = LanguageModel(model.weights, model.plan, Variant(latent=True))
    assert our_run(latent, [prompt], steps=12)[0].equal(our_run(model, [prompt], steps=12)[0])
    unquantised = perplexity(model)
    del model, latent
    assert perplexity(load_language_model("granite", "torch", "cpu", weights="fp8")) == pytest.approx(unquantised, 0.03)
