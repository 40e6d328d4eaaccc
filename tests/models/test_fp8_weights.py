"""Weights in fp8, against transformers on the numbers that they stand for."""

import json
import shutil
from itertools import product
from types import SimpleNamespace

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from families import SMALL, load, our_run, random_model, relative_error, save, their_logits
from hw_kernels.errors import UnavailableError, UserError
from hw_kernels.plan import Plan
from hw_llm_decode import loading
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.loading import open_weights, sketch

FP8 = torch.float8_e4m3fn
PROMPT = [5, 9, 2, 7, 11, 40, 3]
# As in V2-Lite, the dense gate ends halfway through a block. So does every part of attention.
RAGGED = SMALL["deepseek-v3"] | {"hidden_size": 140, "intermediate_size": 192, "moe_intermediate_size": 128}
RAGGED |= {"n_shared_experts": 2}


def publish(config, folder):
    """Writes a checkpoint as DeepSeek-V3's is written -> its folder, and transformers' model of the same numbers."""
    rounded = save(random_model(config), folder / "rounded", seconds=2)
    published = shutil.copytree(rounded, folder / "published")
    numbers, stored = load_file(rounded / "model.safetensors"), {}
    for name, weight in numbers.items():
        stored[name] = weight
        if "_proj" in name and weight.ndim == 2:
            values, scales = weight.to(FP8), torch.empty([-(-size // 128) for size in weight.shape])
            for i, j in product(*map(range, scales.shape)):
                block = slice(128 * i, 128 * i + 128), slice(128 * j, 128 * j + 128)
                scales[i, j] = weight[block].abs().max() / 400  # not what we would choose
                values[block] = (weight[block] / scales[i, j]).to(FP8)
                weight[block] = values[block].float() * scales[i, j]
            stored |= {name: values, f"{name}_scale_inv": scales}
    save_file(numbers, rounded / "model.safetensors")
    save_file(stored, published / "model.safetensors")
    how = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
    settings = json.loads((published / "config.json").read_text()) | {"quantization_config": how}
    (published / "config.json").write_text(json.dumps(settings))
    return published, transformers.AutoModelForCausalLM.from_pretrained(rounded).requires_grad_(False)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return publish(RAGGED, tmp_path_factory.mktemp("fp8"))


def token_by_token(model):
    """No activation is cast, since every token is a decode step."""
    session, logits = model.begin([PROMPT[:1]]), []
    session.restart()
    for token in PROMPT:
        session.step(torch.tensor(token))
        logits.append(session.logits[0].clone())
    return torch.stack(logits)


@pytest.mark.parametrize(
    ("kernels", "weights"),
    [("torch", None), ("torch", "full"), ("tuned", None), pytest.param("example", None, marks=pytest.mark.slow)],
)
def test_a_published_checkpoint_is_not_rounded_again(published, kernels, weights):
    folder, theirs = published
    ours = token_by_token(load(folder, kernels, weights=weights))
    assert relative_error(ours, theirs(torch.tensor([PROMPT])).logits[0]).max() < 1e-4


def test_what_stays_wide_and_what_keeps_its_bits(published):
    made, stored = load(published[0], "torch").weights.made, load_file(published[0] / "model.safetensors")
    gate_up = "model.layers.0.mlp.gate_proj.weight+mlp.up_proj.weight"
    wanted = torch.cat([stored[f"model.layers.0.mlp.{part}_proj.weight"] for part in ("gate", "up")])
    assert made[gate_up].view(torch.uint8).equal(wanted.view(torch.uint8))
    assert made[f"{gate_up} scales"].shape == (384 // 64, 2)
    wide = {name.split(".")[-2] for name, x in made.items() if x.ndim == 2 and x.dtype != FP8 and name in stored}
    assert wide == {"embed_tokens", "lm_head", "kv_b_proj", "gate"}


@pytest.mark.parametrize("name", ["llama", "granite", "deepseek-v2-lite"])
def test_quantising_while_loading_costs_a_little_accuracy(small, name):
    theirs, folder = small(name)
    tokens, logits = our_run(load(folder, "torch", weights="fp8"), [PROMPT], steps=8)
    assert 1e-3 < relative_error(logits[0], their_logits(theirs, PROMPT, tokens[0].tolist(), 0)).median() < 0.2


@pytest.mark.parametrize("kernels", ["tuned", pytest.param("example", marks=pytest.mark.slow)])
def test_kernels_read_a_batch_of_prompts_in_fp8(published, kernels):
    reference, prompts = load(published[0], "torch"), [PROMPT, PROMPT[:3]]
    tokens, wanted = our_run(reference, prompts, steps=3)
    model = reference.with_plan(kernels)
    assert relative_error(our_run(model, prompts, 3, tokens)[1], wanted).median() < 0.02
    assert all(model.plan.calls[op, kernels] for op in ("cast_per_token", "swiglu_cast", "fp8_grouped_linear"))


def test_a_shared_expert_that_ends_inside_a_block_is_refused(tmp_path):
    folder, _ = publish(RAGGED | {"moe_intermediate_size": 40}, tmp_path)
    with pytest.raises(UserError, match="--weights full"):
        load(folder, "torch")


def test_v2_lite_fits_a_24_gb_card(monkeypatch):
    monkeypatch.setattr(loading, "free_memory", lambda device: 20e9)
    weights = open_weights("deepseek-v2-lite", "cpu", "bf16", random=True, form="fp8")
    assert 16e9 < sketch(LanguageModel, weights, Plan("torch")).weights.nbytes < 16.5e9


def test_a_card_without_fp8_is_told_so(monkeypatch):
    monkeypatch.setattr(loading, "choose_device", lambda name: SimpleNamespace(type="cuda"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "A100")
    with pytest.raises(UnavailableError, match="the A100 has no fp8"):
        open_weights("granite", random=True, form="fp8")


@pytest.mark.gpu
def test_on_the_gpu_and_in_graphs(published):
    folder, theirs = published
    model = load(folder, "tuned", device="cuda")
    assert model.eager_because is None
    assert relative_error(token_by_token(model).cpu(), theirs(torch.tensor([PROMPT])).logits[0]).median() < 0.05
    tokens, logits = our_run(model, [PROMPT, PROMPT], steps=4)
    assert relative_error(logits[1].cpu(), their_logits(theirs, PROMPT, tokens[1].tolist(), 0)).median() < 0.2
