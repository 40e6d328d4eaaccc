"""The paged cache, sparse prompts, and grouped-query attention in latent form."""

import random

import pytest
import torch

from families import load, our_run, relative_error, sample_input, their_logits
from hw_kernels.errors import UserError
from hw_llm_decode.variant import Variant, Window

PROMPTS = [sample_input("llama", size, seed) for seed, size in enumerate((62, 3, 130))]
DEVICES = [("cpu", "torch", 1e-4), pytest.param("cuda", "tuned", 0.02, marks=pytest.mark.gpu)]


def variant_of(name, **options):
    return Variant(latent=not name.startswith("deepseek"), **options)


def assert_like_transformers(theirs, model, prompts, limit, steps=4):
    tokens, logits = our_run(model, prompts, steps)
    for prompt, own_tokens, own_logits in zip(prompts, tokens.tolist(), logits.cpu(), strict=True):
        assert relative_error(own_logits, their_logits(theirs, prompt, own_tokens, 0)).max() < limit


@pytest.mark.parametrize(("device", "kernels", "limit"), DEVICES)
@pytest.mark.parametrize(("name", "latent"), [("llama", False), ("llama", True), ("deepseek-v2-lite", False)])
def test_unequal_prompts_hold_only_their_pages_in_any_order(small, name, latent, device, kernels, limit):
    theirs, folder = small(name)
    model = load(folder, kernels, variant=Variant(latent), device=device, dtype="fp32")
    assert_like_transformers(theirs, model, PROMPTS, limit)
    tokens, logits = our_run(model, PROMPTS, steps=4)
    with model.session(3) as session:
        cache = session.cache
    assert [len(own) for own in cache.owned] == [2, 1, 3]
    in_order = cache.block_table.clone()

    cache.fit({})
    random.Random(0).shuffle(cache.pool.empty)
    cache.pages.fill_(torch.nan)
    assert all(map(torch.equal, our_run(model, PROMPTS, steps=4), (tokens, logits)))
    assert not cache.block_table.equal(in_order)


def test_a_long_prompt_does_not_widen_the_short_ones(small):
    session = load(small("deepseek-v2-lite")[1], "torch").begin([PROMPTS[2], *[PROMPTS[1]] * 15])
    assert session.cache.pages.shape[1] == 1 + 18 + 18 // 4 < 16 * 3


def test_a_sequence_that_ends_gives_its_pages_back(small):
    model = load(small("deepseek-v2-lite")[1], "torch", variant=Variant(cache_pages=4))
    prompts = [PROMPTS[2], PROMPTS[0]]
    (first, *_), alone = our_run(model, prompts[:1], 1)[0][0].tolist(), our_run(model, prompts[1:], 6)[0][0].tolist()
    session = model.begin(prompts)
    assert first not in alone and session.collect(session.stream(6, stops=[first])) == [[], alone]

    session = model.begin(prompts)
    with pytest.raises(UserError, match=r"run out of pages: these sequences need 5, .* allows 4"):
        session.collect(session.stream(6))
    assert our_run(model, [PROMPTS[1], prompts[1]], 6)[0][1].tolist() == alone


@pytest.mark.parametrize("kernels", ["torch", "example", "tuned"])
def test_the_rewrite_goes_through_mla_decode_and_changes_nothing(small, kernels):
    theirs, folder = small("granite")
    model = load(folder, kernels, variant=Variant(latent=True))
    assert_like_transformers(theirs, model, [PROMPTS[1], PROMPTS[0][:5]], 1e-4, steps=3)
    assert model.plan.calls["mla_decode", kernels] == 2 * len(model.decoder.blocks)
    assert model.with_plan("torch").decoder.latent


@pytest.mark.parametrize(("device", "kernels", "limit"), [*DEVICES, ("cpu", "tuned", 1e-4)])
@pytest.mark.parametrize("name", ["llama", "deepseek-v3"])
def test_with_every_key_chosen_a_sparse_prompt_is_a_dense_one(small, name, device, kernels, limit):
    theirs, folder = small(name)
    model = load(folder, kernels, variant=variant_of(name, sparse=Window(2, 10**6)), device=device, dtype="fp32")
    assert_like_transformers(theirs, model, [PROMPTS[1], PROMPTS[0][:9]], limit, steps=2)
    assert model.plan.calls["sparse_mla_prefill", kernels]


@pytest.mark.parametrize("name", ["llama", "deepseek-v3"])
@pytest.mark.parametrize("window", [Window(2, 5), Window(0, 1), Window(30, 3)], ids=str)
def test_a_window_is_transformers_with_that_mask(small, name, window):
    theirs, folder = small(name)
    ids, (key, query) = PROMPTS[0][:20], (torch.arange(20), torch.arange(20)[:, None])
    seen = (key <= query) & ((key < window.first) | (key > query - window.recent))
    wanted = theirs(torch.tensor([ids]), attention_mask=torch.where(seen, 0, -torch.inf)[None, None]).logits[0]
    ours = load(folder, "torch", variant=variant_of(name, sparse=window)).score(ids)
    assert relative_error(ours, wanted).max() < 1e-4


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (("--sparse", "4,128"), 2, "add --attention latent"),
        (("--cache-pages", 1), 1, "run out of pages"),
        (("--attention", "latent", "--sparse", "128"), 2, "FIRST,RECENT"),
        (("--attention", "latent", "--sparse", "4,0"), 2, "FIRST,RECENT"),
        (("--attention", "mla"), 2, "the only choice is latent"),
        (("--weights", "int2"), 2, "choose from fp8, int4, full"),
        (("--attention", "latent", "--cache-pages", 1), 1, "run out of pages"),
    ],
)
def test_a_mistake_gets_one_line(hw, small, options, code, message):
    given, out, error = hw("generate", "t5 " * 70, "--raw", "--json", "--model", small("llama")[1], *options)
    assert (given, out) == (code, "") and message in error.splitlines()[-1]
