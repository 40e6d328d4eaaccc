import json
import shutil
from collections import Counter

import pytest
import torch

from families import load, our_run, relative_error
from hw_kernels.plan import Plan
from hw_llm_decode.sampling import Sampling

PROMPTS = ["t5 t6 t7 t8 t9", "t40 t41"]


@pytest.fixture
def model(small):
    return load(small("granite")[1], "torch")


def ids(model, prompts, *args):
    return [answer.token_ids for answer in model.generate(prompts, 12, *args, raw=True)]


@pytest.mark.parametrize("sampling", [Sampling(), Sampling(0.9, 0.8, seed=3)])
def test_each_prompt_of_a_batch_equals_its_solo_run(model, sampling):
    assert ids(model, PROMPTS, sampling) == [ids(model, [prompt], sampling)[0] for prompt in PROMPTS]


def test_the_seed_decides_the_sample(model):
    first, other, again = (ids(model, PROMPTS, Sampling(1.0, seed=seed)) for seed in (1, 2, 1))
    assert first == again != other


def test_samples_follow_the_tempered_and_truncated_chances():
    chances, draws = torch.tensor([0.1, 0.5, 0.05, 0.35]), 4000
    choose = Sampling(2.0, top_p=0.8).chooser(
        Plan("torch").bind("decoder.head", ["sample_top_p"]), draws, torch.device("cpu")
    )
    counts = Counter(choose(2 * chances.log().expand(draws, -1), torch.arange(draws)[:, None]).tolist())
    assert counts.keys() == {1, 3}
    assert counts[1] / draws == pytest.approx(0.5 / 0.85, abs=0.03)


def test_any_of_a_list_of_end_tokens_stops_and_is_left_out(model, small, tmp_path):
    free = ids(model, PROMPTS, Sampling(1.0))
    stops = [free[0][3], free[1][6]]
    shutil.copytree(small("granite")[1], tmp_path, dirs_exist_ok=True)
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": stops}))
    wanted = [tokens[: min(tokens.index(stop) for stop in stops if stop in tokens)] for tokens in free]
    assert ids(load(tmp_path, "torch"), PROMPTS, Sampling(1.0)) == wanted


def test_an_answer_ends_where_the_context_does(small):
    model = load(small("llama-yarn")[1], "torch")
    model.stops = frozenset()
    assert len(model.generate(["t5 " * 250], 100, raw=True)[0].token_ids) == 6


def test_a_new_plan_shares_the_weights(model):
    assert model.with_plan("example").decoder.table is model.decoder.table


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["granite", "deepseek-v3"])
def test_graphs_give_the_logits_of_eager_runs_as_the_cache_grows(small, name):
    graphed = load(small(name)[1], "tuned", device="cuda", dtype="fp32")
    eager = graphed.with_plan(Plan("tuned", graphs=False))
    for prompts in ([[5, 6] * 256, [9]], [[8, 3] * 256, [7, 7]], [[5, 6] * 2044, [9]], [[4] * 33, [6] * 33]):
        tokens, wanted = our_run(eager, prompts, steps=12)
        assert relative_error(our_run(graphed, prompts, 12, forced=tokens)[1], wanted).median() < 2e-3
