"""Every family against transformers, on small random checkpoints."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from families import SMALL, load, our_run, relative_error, sample_input, their_logits
from hw_llm_decode import attention
from hw_llm_decode.config import read_config
from hw_llm_decode.published import PUBLISHED
from hw_llm_decode.rotary import Rotary
from scratch_reference.rotary import rope

EVERY_FAMILY = pytest.mark.parametrize("name", SMALL)


def inputs_for(name, *sizes):
    return [sample_input(SMALL[name]["model_type"], size, seed) for seed, size in enumerate(sizes)]


@EVERY_FAMILY
def test_an_unequal_batch_gives_transformers_logits_and_tokens(small, name):
    theirs, folder = small(name)
    inputs = inputs_for(name, 17, 5, 11)
    tokens, logits = our_run(load(folder, "torch"), inputs, steps=6)
    for given, own_tokens, own_logits in zip(inputs, tokens.tolist(), logits, strict=True):
        wanted = their_logits(theirs, given, own_tokens, seconds=2)
        assert relative_error(own_logits, wanted).max() < 1e-4
        assert wanted.argmax(dim=-1).tolist() == own_tokens


@pytest.mark.parametrize("sizes", [(7,), pytest.param((9, 4), marks=pytest.mark.slow)], ids=["one", "two"])
@pytest.mark.parametrize("kernels", ["example", "tuned"])
@pytest.mark.parametrize("name", [name for name in SMALL if name not in ("llama3", "llama-yarn")])
def test_interpreted_kernels_give_the_references_logits(small, name, kernels, sizes):
    reference, inputs = load(small(name)[1], "torch"), inputs_for(name, *sizes)
    wanted_tokens, wanted = our_run(reference, inputs, steps=3)
    tokens, logits = our_run(reference.with_plan(kernels), inputs, steps=3)
    assert relative_error(logits, wanted).max() < 1e-4
    assert torch.equal(tokens, wanted_tokens)


@pytest.mark.parametrize("name", ["llama", "deepseek-v3"])
def test_a_chunked_prompt_and_a_growing_cache_change_nothing(small, name, monkeypatch):
    theirs, folder = small(name)
    monkeypatch.setattr(attention, "MOST_QUERIES", 25)
    model, (prompt,) = load(folder, "torch"), inputs_for(name, 61)
    tokens, logits = our_run(model, [prompt], steps=8)
    assert model.session(1).cache.capacity == 128
    assert relative_error(logits[0], their_logits(theirs, prompt, tokens[0].tolist(), 2)).max() < 1e-4


def test_a_prompt_of_one_token(small):
    theirs, folder = small("deepseek-v2-lite")
    tokens, logits = our_run(load(folder, "torch"), [[7]], steps=3)
    assert relative_error(logits[0], their_logits(theirs, [7], tokens[0].tolist(), 2)).max() < 1e-4


def test_glm_asr_puts_several_windows_in_one_prompt(small):
    theirs, folder = small("glm-asr")
    (audio,) = inputs_for("glm-asr", 93)
    tokens, logits = our_run(load(folder, "torch"), [audio], steps=3)
    assert relative_error(logits[0], their_logits(theirs, audio, tokens[0].tolist(), seconds=2)).max() < 1e-4


def test_glm_asr_loads_one_file_that_also_stores_the_head(small, tmp_path):
    _, folder = small("glm-asr")
    tensors = {name: x for shard in folder.glob("*.safetensors") for name, x in load_file(shard).items()}
    tensors["language_model.lm_head.weight"] = tensors["language_model.model.embed_tokens.weight"].clone()
    shutil.copytree(folder, tmp_path, ignore=shutil.ignore_patterns("model*"), dirs_exist_ok=True)
    save_file(tensors, tmp_path / "model.safetensors")
    inputs = inputs_for("glm-asr", 9)
    assert torch.equal(*(our_run(load(each, "torch"), inputs, steps=2)[1] for each in (folder, tmp_path)))


def test_deepseeks_own_spelling_of_its_config(small, tmp_path):
    _, folder = small("deepseek-v2-lite")
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    scaling = config.pop("rope_parameters")
    config |= {"rope_theta": scaling.pop("rope_theta"), "rope_scaling": {"type": scaling.pop("rope_type"), **scaling}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert torch.equal(*(our_run(load(each, "torch"), [[5, 6, 7]], steps=2)[1] for each in (folder, tmp_path)))


@pytest.mark.parametrize(
    ("name", "scale"), [("deepseek-v2-lite", 0.114721), ("deepseek-v3", 0.135234), ("moonlight", 0.072169)]
)
def test_yarn_changes_the_softmax_scale_and_leaves_cos_and_sin(name, scale):
    config = read_config(PUBLISHED[name].config)
    cos, sin = Rotary(config.rope, 64, torch.device("cpu"))(torch.tensor([[0, 1000]]))
    assert config.attention.scale == pytest.approx(scale, abs=1e-6)
    assert torch.allclose(cos**2 + sin**2, torch.ones(()))


@pytest.mark.parametrize(
    ("interleaved", "wanted"), [(False, [-1.9841, 1.9599, 2.4624, 4.0198]), (True, [-1.1426, 1.9221, 2.9599, 4.0298])]
)
def test_rope_by_hand(interleaved, wanted):
    angles = Rotary({"rope_type": "default", "rope_theta": 10000}, 4, torch.device("cpu"))(torch.tensor([[1]]))
    turned = rope(torch.tensor([1.0, 2, 3, 4]).view(1, 1, 1, 4), *angles, interleaved)
    assert turned.flatten().tolist() == pytest.approx(wanted, abs=1e-4)
