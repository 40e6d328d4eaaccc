"""However requests are batched, chunked, shared, drafted or put back, each gets the tokens that it gets alone."""

import gc
import json
import tracemalloc
from functools import cache
from itertools import pairwise
from math import inf
from random import Random
from unittest.mock import Mock

import pytest
import torch

from families import load
from hw_course.bench.serve import ServingRow, measure
from hw_course.cli.requests import Question, answered
from hw_course.harness.machine import Ceilings
from hw_course.harness.serving_workload import ServingWorkload
from hw_course.reports.report import Report
from hw_kernels.errors import UserError
from hw_llm_decode.generate import load_language_model
from hw_llm_decode.graphs import padded_length
from hw_llm_decode.pages import PagePool
from hw_llm_decode.sampling import GREEDY, Sampling
from hw_llm_decode.serving.drafts import accepted, continuation
from hw_llm_decode.serving.server import Server
from hw_llm_decode.variant import Variant

FAMILIES = ("llama", "granite", "deepseek-v2-lite", "deepseek-v3")
COMMON = Random(0).choices(range(3, 200), k=150)
PROMPTS = [COMMON[:length] + [3 + index] * extra for index, (length, extra) in enumerate(
    [(0, 1), (5, 0), (60, 2), (63, 0), (64, 0), (64, 1), (127, 0), (128, 0), (130, 9), (150, 3), (0, 70)]
)]  # fmt: skip
LONGEST = 12


@pytest.fixture(scope="module")
def by_transformers(small):
    @cache
    def answer(name, index):
        ids = torch.tensor([PROMPTS[index]])
        new = small(name)[0].generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=LONGEST)[0].tolist()
        return [token for token in new[ids.shape[1] :] if token != 2]

    return answer


def run(server):
    while server.is_busy:
        server.step()


def assert_every_page_is_free(server):
    cache = server.session.cache
    assert not cache.pool.users and not any(cache.owned)
    assert sorted([*cache.pool.empty, *cache.pool.idle]) == list(range(1, cache.pages.shape[1]))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("seed", range(24))
def test_random_arrivals_and_cancellations(small, by_transformers, seed, device):
    random, name = Random(seed), FAMILIES[seed % len(FAMILIES)]
    options = {"device": device, "dtype": "fp32"}
    kernels = "torch" if device == "cpu" else "tuned"
    model = load(small(name)[1], kernels, variant=Variant(cache_pages=random.choice([3, 4, 6, None])), **options)
    drafts = [None, "lookup", model.with_plan(kernels), load(small("llama3")[1], kernels, **options)][seed // 4 % 4]
    server = Server(
        model, random.choice([1, 3, 8]), GREEDY, drafts, random.choice([17, 64, 500]), random.random() < 0.8
    )
    if seed >= 12:  # pad the passes and run ahead, as under CUDA graphs
        server.session.graphed = server.session.pads_chunks = True
        server.runs_ahead = drafts is None
    requests = {}
    while len(requests) < 10 or server.is_busy:
        if len(requests) < 10 and random.random() < 0.6:
            index, limit = random.randrange(len(PROMPTS)), random.randint(1, LONGEST)
            requests[server.add(PROMPTS[index], limit)] = by_transformers(name, index)[:limit], limit
        if requests and random.random() < 0.05:
            server.cancel(random.choice(list(requests)))
        server.step()

    for request, (wanted, limit) in requests.items():
        if request.finish == "cancelled":
            assert request.token_ids == wanted[: len(request.token_ids)]
        else:
            assert (request.token_ids, request.finish) == (wanted, "length" if len(wanted) == limit else "stop")
    assert_every_page_is_free(server)


@pytest.mark.parametrize("drafts", [None, "lookup", "llama3"])
def test_sampled_tokens_are_those_of_a_request_alone(small, drafts):
    model, sampling = load(small("llama")[1], "torch"), Sampling(0.8, 0.9, seed=3)
    server = Server(model, 2, sampling, load(small(drafts)[1], "torch") if drafts == "llama3" else drafts, chunk=50)
    texts = [model.decode(ids) for ids in PROMPTS[1:6]]
    requests = [server.add(text, LONGEST, raw=True) for text in texts]
    run(server)
    alone = [model.generate([text], LONGEST, sampling, raw=True)[0].token_ids for text in texts]
    assert [request.token_ids for request in requests] == alone


@pytest.mark.parametrize("name", ["granite", "deepseek-v2-lite"])
def test_interpreted_kernels_serve_too(small, by_transformers, name):
    server = Server(load(small(name)[1], "example"), chunk=64)
    requests = {index: server.add(PROMPTS[index], 2) for index in (5, 1)}
    run(server)
    assert all(request.token_ids == by_transformers(name, index)[:2] for index, request in requests.items())


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(
    ("options", "passes"),
    [
        ({}, 6),
        ({"weights": "int4"}, 6),
        ({"variant": Variant.parse(None, "4,16", None)}, 6),
        ({"weights": "fp8"}, 9),
    ],
    ids=["full", "int4", "sparse", "fp8"],
)
def test_a_decode_step_joins_the_prompts_unless_that_would_round_it(options, passes, padded):
    """The first request decodes in steps 2 to 6. The second reads its prompt in steps 2 to 4, and then decodes once."""
    model = load_language_model("small-mla-moe", "torch", "cpu", random_weights=True, **options)
    model.stops = frozenset()
    server, asked = Server(model, chunk=64), [(PROMPTS[4], 6), (PROMPTS[10] * 2, 2)]
    server.session.graphed = server.session.pads_chunks = server.runs_ahead = padded
    requests = [server.add(*each) for each in asked]
    run(server)
    assert server.passes == passes
    for request, (prompt, limit) in zip(requests, asked, strict=True):
        with model.begin([prompt]) as alone:
            assert [request.token_ids] == alone.collect(alone.stream(limit))


def test_a_chunk_in_the_middle_of_a_prompt_only_fills_the_cache(small):
    model = load(small("llama")[1], "torch")
    server = Server(model, chunk=64)
    server.add(PROMPTS[9], 1)
    run(server)
    calls = model.plan.calls
    assert (server.passes, calls["argmax", "torch"]) == (3, 1)
    assert calls["swiglu", "torch"] == 3 * len(model.decoder.blocks) - 2


def test_a_common_prefix_is_read_once(small):
    server = Server(load(small("llama")[1], "torch"))
    requests = [server.add(ids, 2) for ids in (PROMPTS[9], PROMPTS[8], PROMPTS[7], PROMPTS[10])]
    run(server)
    later = server.add(PROMPTS[9], 2)
    run(server)
    assert [request.cached_tokens for request in (*requests, later)] == [0, 128, 64, 0, 128]


def test_a_requests_keys_do_not_depend_on_the_prefix_that_was_shared_last(small):
    model, random = load(small("llama")[1], "torch"), Random(0)
    server = Server(model)
    for ids in random.choices([*PROMPTS, [2, *COMMON], [*COMMON[:127], 2, 2]], k=60):
        request, fresh = server.add(ids, 1), Server(model)
        assert server.scheduler.keys_of(request) == fresh.scheduler.keys_of(fresh.add(ids, 1))
        run(server)


def test_the_least_recently_used_prefix_is_evicted_from_its_end():
    pool = PagePool()
    pool.empty += [4, 3, 2, 1]
    for keys in (b"a", b"ab"), (b"x", b"xy"):
        pages = [pool.take(), pool.take()]
        for key, page in zip(keys, pages, strict=True):
            pool.remember(key, page)
        pool.give_back(pages)
    pool.give_back([pool.share(page) for page in pool.prefix([b"a", b"ab", b"abc"])])
    assert [pool.take() for _ in range(3)] == [4, 3, 2]
    assert (pool.prefix([b"a", b"ab"]), pool.prefix([b"x"])) == ([1], [])


def test_only_a_request_that_can_never_fit_is_refused(small, by_transformers):
    server = Server(load(small("llama")[1], "torch", variant=Variant(cache_pages=1)))
    with pytest.raises(UserError, match="alone needs 2"):
        server.add(PROMPTS[5])
    outgrows, fits = server.add(PROMPTS[3], LONGEST), server.add(PROMPTS[1], LONGEST)
    run(server)
    assert "--cache-pages allows 1" in outgrows.error and fits.token_ids == by_transformers("llama", 1)


def test_drafts_by_hand():
    assert continuation([1, 2, 3, 9, 2, 4, 1, 2], 3) == [3, 9, 2]
    assert continuation([1, 2, 3], 3) == continuation([1], 3) == []
    assert [accepted([5, 6], chosen) for chosen in ([5, 6, 7], [5, 9, 7], [9, 6, 7])] == [[5, 6, 7], [5, 9], [9]]


def test_right_drafts_save_passes(small):
    model = load(small("llama")[1], "torch")
    server = Server(model, speculate=model.with_plan("torch"))
    assert len("".join(server.stream(server.add(PROMPTS[1], 11))).split()) == 11 and server.passes == 3


def test_a_smaller_model_keeps_to_the_limits(small):
    model = load(small("llama")[1], "torch", variant=Variant(cache_pages=8))
    server = Server(model, speculate=load(small("llama")[1], "torch"), chunk=64)
    session, read = server.drafter.session, 0
    for _ in range(6):
        server.add(PROMPTS[9], LONGEST)
    while server.is_busy:
        server.step()
        assert sum(session.lengths.values()) - read <= 64 + 6 * 6 and len(session.cache.pool.users) <= 8
        read = sum(session.lengths.values())


def test_memory_does_not_grow_with_the_number_of_requests(small):
    server, held = Server(load(small("llama")[1], "torch"), max_batch=64), []
    questions = (Question(f"t{3 + number % 200} t7", 1) for number in range(2000))
    for number, _ in enumerate(answered(server, questions, True, lambda: None)):
        if number == 300:
            tracemalloc.start()
        if number in (700, 1900):
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 50_000


def test_a_bad_line_fails_alone(hw, small, tmp_path):
    lines = [
        b'{"prompt": "t5 t6", "max_new_tokens": 2}',
        b"{oops",
        b"",
        b'{"prompt": "\xe9"}',
        b'{"prompt": ""}',
        b"[]",
    ]
    lines += [b'{"prompt": "t5", "max_new_tokens": "3"}', b'{"prompt": "' + b"t5 " * 10**6 + b'"}', b'{"prompt": "t9"}']
    (file := tmp_path / "prompts.txt").write_bytes(b"\xef\xbb\xbf" + b"\r\n".join(lines))
    code, out, err = hw(
        "generate", "--from", file, "--model", small("llama")[1], "--raw", "--json", "--max-new-tokens", 3
    )
    first, *bad, last = json.loads(out)
    assert (code, len(first["token_ids"]), len(last["token_ids"]), last["finish"]) == (1, 2, 3, "length")
    assert [row["error"].split(": ")[0] for row in bad] == [f"{file}, line {number}" for number in (2, 4, 5, 6, 7, 8)]
    assert err.count("error: ") == 6


def test_the_benchmark_seats_every_request_and_no_seat_holds_two(hw):
    code, out, _ = hw("bench", "serve", "--device", "cpu", "--limit", 7, "--batch", 3, "--json")
    (row,) = json.loads(out)["rows"]
    assert (code, row["status"], row["weights"]) == (0, "PASS", "random")
    assert sorted(stay["request"] for stay in row["stays"]) == list(range(7))
    assert 0 < row["first_token_ms"] <= row["first_token_p99_ms"] and row["fixed_batch_tokens_per_s"] > 0
    for seat in range(3):
        stays = [stay for stay in row["stays"] if stay["seat"] == seat]
        assert all(earlier["end_ms"] <= later["start_ms"] for earlier, later in pairwise(stays))


def test_the_floor_by_hand_and_in_json(small):
    """On a CPU there are no ceilings, so these are made up: one byte a second, and no cost for arithmetic."""
    weights = load(small("llama")[1], "torch").weights
    workload = ServingWorkload(weights, batch=2, new_tokens=4)
    workload.prompts, workload.lengths = [[5] * 10, [6] * 20, [7] * 5], [4, 2, 3]
    assert workload.rows_by_step().tolist() == [2, 2, 2]  # the third request takes the second one's seat

    row = measure(workload, ServingRow("llama", "trained", "torch", 3, 2), True, Ceilings(1.0, inf))
    config = small("llama")[0].config
    row_bytes = config.num_hidden_layers * 2 * config.num_key_value_heads * config.head_dim * 4
    nbytes = 3 * 4 * small("llama")[0].num_parameters() + (10 + 11 + 12 + 20 + 5 + 6) * row_bytes
    (written,) = json.loads(json.dumps(Report({}, [row]).as_json()))["rows"]
    assert written["floor_tokens_per_s"] == pytest.approx(9 / nbytes, rel=1e-5)


def test_the_block_table_is_on_the_device_before_a_step_is_replayed(small, monkeypatch):
    """A replay runs no Python. So the table must be right before the replay, and not be sent from inside the pass."""
    model, tables = load(small("granite")[1], "torch"), []

    def replay(function, *arguments):
        cache = session.cache
        tables.append((cache._table[seat, :2].tolist(), cache.owned[seat].copy()))
        return function(*arguments)

    with model.begin([[5] * 64]) as session:
        seat = 0
        monkeypatch.setattr(session, "_replay_step", Mock(side_effect=replay))
        session.step()
    session = Server(model).session
    seat = session.admit()
    session.read({seat: [5] * 64}, [seat], {})
    monkeypatch.setattr(session, "replay", Mock(side_effect=replay))
    session.decode({seat: 5})
    assert [on_device == on_host for on_device, on_host in tables] == [True, True]


def test_lengths_are_padded_by_less_than_an_eighth():
    padded = {length: padded_length(length) for length in range(1, 8193)}
    assert all(length <= each < length + max(16, length / 8) for length, each in padded.items())
    assert len(set(padded.values())) == 56
