"""Sessions belong to their callers, and a sequence's logits do not depend on how its tokens were fed."""

import random

import pytest
import torch

from families import SMALL, load, our_run, relative_error, sample_input
from hw_course.bench.audit import audit
from hw_course.bench.row import Row
from hw_course.harness.model_workload import TextWorkload, TimedRun
from hw_kernels.errors import UserError
from hw_llm_decode.variant import Variant, Window

DEVICES = [("cpu", "torch", 1e-4), pytest.param("cuda", "tuned", 0.02, marks=pytest.mark.gpu)]
KINDS = {
    "grouped": ("granite", Variant()),
    "rewritten": ("llama", Variant(latent=True)),
    "latent": ("deepseek-v3", Variant()),
}
TEXT = sample_input("llama", 150)


@pytest.fixture
def model(small):
    return load(small("granite")[1], "torch")


def their_logits(theirs, ids):
    return theirs(torch.tensor([ids])).logits[0]


@pytest.mark.parametrize(("device", "kernels", "limit"), DEVICES)
def test_two_streams_that_are_read_in_turn_keep_their_own_tokens(small, device, kernels, limit):
    model, prompts = load(small("llama")[1], kernels, device=device), ["t5 t6 t7", "t40 t41"]
    model.stops = frozenset()
    alone = [list(model.stream(prompt, 8, raw=True)) for prompt in prompts]
    in_turn = zip(*(model.stream(prompt, 8, raw=True) for prompt in prompts), strict=True)
    assert alone[0] != alone[1] and list(in_turn) == list(zip(*alone, strict=True))


@pytest.mark.parametrize(("device", "kernels", "limit"), DEVICES)
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_stream_refuses_bad_logits_only_for_a_sequence_that_is_running(small, device, kernels, limit, bad):
    def spoil(session, number):
        if number in (1, 4):
            session.logits[number % 2, 7] = bad

    with load(small("llama")[1], kernels, device=device).begin([TEXT[:3], TEXT[:5]]) as session:
        stream = session.stream(8, watch=spoil, refuse_nan=True)
        assert next(stream).keys() == {0, 1}
        session.release(1)
        assert [next(stream).keys() for _ in range(3)] == [{0}] * 3
        with pytest.raises(UserError, match="token 5 are NaN or infinite"):
            next(stream)


@pytest.mark.parametrize("name", ["whisper", "glm-asr"])
def test_two_recordings_that_are_decoded_in_turn_keep_their_own_logits(small, name):
    model = load(small(name)[1], "torch")
    clips = [sample_input(SMALL[name]["model_type"], 9, seed) for seed in range(2)]
    alone = [our_run(model, [clip], steps=2)[1][:, 1] for clip in clips]
    sessions = [model.begin([*model.pieces([clip])]) for clip in clips]
    for session, wanted in zip(sessions, alone, strict=True):
        session.step()
        assert torch.equal(session.logits, wanted)


def test_only_a_closed_session_is_given_out_again(model):
    first, second = model.session(1), model.session(1)
    first.admit()
    first.close()
    third = model.session(1)
    assert third.cache is first.cache and third.admit() == 0
    first.close()
    assert third.lengths and len({second.cache, third.cache, model.session(1).cache}) == 3
    for verb in (first.admit, first.step, lambda: first.extend({0: [5]})):
        with pytest.raises(UserError, match="closed"):
            verb()


def test_a_sequence_cannot_join_a_stream_and_lose_its_first_token(model):
    session = model.session(2)
    session.extend({session.admit(): TEXT[:5]})
    next(steps := session.stream(4))
    session.extend({session.admit(): TEXT[:3]})
    with pytest.raises(UserError, match="may only be released"):
        next(steps)


@pytest.mark.parametrize(("device", "kernels", "limit"), [*DEVICES, ("cpu", "tuned", 1e-4)])
@pytest.mark.parametrize("kind", KINDS)
def test_several_tokens_after_a_cached_prefix_see_the_prefix(small, kind, device, kernels, limit):
    name, variant = KINDS[kind]
    theirs, folder = small(name)
    with load(folder, kernels, variant=variant, device=device, dtype="fp32").begin([TEXT[:61]]) as session:
        logits = session.score({0: TEXT[61:70]}).cpu()
    assert relative_error(logits, their_logits(theirs, TEXT[:70])[61:]).median() < limit


@pytest.mark.parametrize("name", ["llama", "deepseek-v3"])
def test_a_sparse_prompt_in_chunks_is_the_whole_one(small, name):
    model = load(small(name)[1], "torch", variant=Variant(name == "llama", Window(2, 5)))
    with model.begin([TEXT[:3], TEXT[:66]]) as session:
        logits = session.score({1: TEXT[66:70], 0: TEXT[3:9]})
    whole = model.score(TEXT[:70])
    assert relative_error(logits, torch.cat([whole[66:], whole[3:9]])).max() < 1e-4


@pytest.mark.parametrize(("device", "kernels", "limit"), DEVICES)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_any_order_of_the_verbs_gives_transformers_logits(small, kind, seed, device, kernels, limit):
    name, variant = KINDS[kind]
    theirs, folder = small(name)
    session = load(folder, kernels, variant=variant, device=device, dtype="fp32").session(3)
    chance, texts, errors = random.Random(seed), {}, []

    def tokens(count):
        return [chance.randrange(3, 200) for _ in range(count)]

    for _ in range(40):
        verb, read = chance.choice(["admit", "extend", "extend", "step", "step", "rewind", "release"]), {}
        if not texts or (verb == "admit" and len(texts) < 3):
            texts[session.admit()] = []
        elif verb == "extend":
            seats, alike = chance.sample(list(texts), chance.randint(1, len(texts))), chance.randint(1, 40)
            session.extend(read := {seat: tokens(chance.choice([1, alike, alike])) for seat in seats})
        elif verb == "step":
            session.step(torch.tensor(fed := tokens(3)))
            read = {seat: [fed[seat]] for seat in texts}
        elif verb == "rewind":
            seat = chance.choice(list(texts))
            session.rewind(seat, count := chance.randint(0, len(texts[seat])))
            del texts[seat][len(texts[seat]) - count :]
        elif verb == "release":
            session.release(seat := chance.choice(list(texts)))
            del texts[seat]
        for seat, ids in read.items():
            texts[seat] += ids
            errors.append(relative_error(session.logits[seat].cpu(), their_logits(theirs, texts[seat])[-1]))
            assert session.tokens[seat] == session.logits[seat].argmax()
        assert session.lengths == {seat: len(text) for seat, text in texts.items()}
    # In TF32 a router may choose another expert now and then.
    assert len(errors) > 10 and torch.stack(errors).quantile(1 if device == "cpu" else 0.8) < limit


def test_a_step_that_raised_leaves_nothing_behind_for_the_next_caller(model, monkeypatch):
    wanted = our_run(model, [TEXT[:5]], steps=2)[1]
    with pytest.raises(ZeroDivisionError), model.begin([TEXT[:5]]) as session, monkeypatch.context() as patch:
        patch.setattr(session, "choose", lambda *_: 1 / 0)
        session.step()
    assert torch.equal(our_run(model, [TEXT[:5]], steps=2)[1], wanted)


def test_an_empty_seat_never_runs_out_of_room(small):
    with load(small("llama-yarn")[1], "torch").session(2) as session:
        seat = session.admit()
        for _ in range(70):
            session.step()
            session.rewind(seat, 1)
        assert session.cache.capacity == 64 and session.positions[1] == 0 and session.logits.isfinite().all()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda session: session.admit(), "seats of the session are taken"),
        (lambda session: session.extend({1: [5]}), "no sequence in seat 1"),
        (lambda session: session.release(1), "no sequence in seat 1"),
        (lambda session: session.rewind(0, 4), "has 3 tokens"),
        (lambda session: session.rewind(0, -1), "has 3 tokens"),
        (lambda session: session.extend({0: []}), "empty"),
        (lambda session: session.extend({0: [211]}), "outside the model's vocabulary"),
        (lambda session: session.extend({0: [5] * 254}), "context of 256"),
        (lambda session: session.extend({0: [5] * 130}), "run out of pages"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(small, mistake, words):
    model = load(small("llama-yarn")[1], "torch", variant=Variant(cache_pages=2))
    session = model.begin([TEXT[:3]])
    with pytest.raises(UserError, match=words):
        mistake(session)
    session.extend({0: TEXT[3:5]})
    assert relative_error(session.logits[0], model.score(TEXT[:5])[-1]) < 1e-4


def test_a_sequence_that_has_ended_is_not_held_against_a_run(small):
    model = load(small("granite")[1], "torch", random_weights=True)
    task = TextWorkload(model.weights, batch=3, new_tokens=8, prompt_tokens=5)
    task.prepare()
    first_tokens = task.begin(model).tokens[:2, 0].tolist()

    def run(model, watch):
        session = task.begin(model)
        return session.collect(session.stream(8, stops=first_tokens, watch=watch))

    task.run = run
    audit(task, recording := TimedRun(task, model), row := Row.empty(task, "torch"))
    assert [len(tokens) for tokens in recording.output] == [0, 0, 8]
    assert (row.status, row.top1_agreement) == ("PASS", 1) and row.logit_error < 1e-5
