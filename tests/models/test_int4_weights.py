"""Weights in four bits: the format, and whole models against transformers with the same rounded weights."""

from copy import deepcopy
from types import SimpleNamespace

import pytest
import torch

from families import load, our_run, relative_error, their_logits
from hw_kernels.errors import UsageError
from hw_kernels.plan import Plan
from hw_llm_decode import loading
from hw_llm_decode.checkpoint import Checkpoint
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.loading import open_weights, sketch
from hw_llm_decode.quantize import in_four_bits
from hw_llm_decode.weights import Weights
from scratch_reference.int4 import int4_linear

PROMPT = [5, 17, 80, 3, 41, 9, 120]


def rounded(weight):
    """The format's definition, one group at a time, with no packing."""
    groups = []
    for group in weight.split(32, dim=-1):
        scale = group.gather(-1, group.abs().argmax(dim=-1, keepdim=True)) / -8
        groups.append((group / scale).round().clamp(-8, 7) * scale)
    return torch.cat(groups, dim=-1)


@pytest.mark.parametrize("K", [1, 7, 8, 31, 32, 33, 100])
def test_packing_keeps_the_rounded_numbers(K):
    weight = torch.randn(5, K, generator=torch.Generator().manual_seed(K))
    assert int4_linear(torch.eye(K), *in_four_bits(weight)).T.equal(rounded(weight))


def test_a_group_of_zeros_stays_zeros():
    assert not int4_linear(torch.eye(40), *in_four_bits(torch.zeros(2, 40))).any()


@pytest.mark.parametrize("kernels", ["torch", "tuned", pytest.param("example", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["llama3", "granite"])
def test_a_model_is_transformers_with_rounded_weights(small, name, kernels):
    theirs, folder = small(name)
    theirs = deepcopy(theirs)
    for key, weight in theirs.named_parameters():  # a tied head is not listed
        if weight.ndim > 1 and not any(part in key for part in ("attn", "embed", "router")):
            weight.data = rounded(weight.data)
    weights = Weights(Checkpoint(str(folder)), torch.device("cpu"), torch.float32, int4=True)
    tokens, logits = our_run(LanguageModel(weights, Plan(kernels)), [PROMPT], steps=3)
    assert relative_error(logits[0], their_logits(theirs, PROMPT, tokens[0].tolist(), 0)).max() < 1e-4


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_latent_attention_and_shared_experts(small, device):
    reference = load(small("deepseek-v2-lite")[1], "torch", weights="int4", device=device)
    tokens, wanted = our_run(reference, [PROMPT], steps=3)
    assert relative_error(our_run(reference.with_plan("tuned"), [PROMPT], 3, tokens)[1], wanted).median() < 0.1


@pytest.mark.parametrize(("capability", "most"), [((8, 9), 9.7e9), ((8, 6), 10.1e9)])
def test_v2_lite_fits_a_12_gb_card_with_or_without_fp8(monkeypatch, capability, most):
    monkeypatch.setattr(loading, "choose_device", lambda name: SimpleNamespace(type="cuda"))
    monkeypatch.setattr(loading, "free_memory", lambda device: 11e9)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    weights = open_weights("deepseek-v2-lite", random=True, form="int4")
    assert most - 0.3e9 < sketch(LanguageModel, weights, Plan("torch")).weights.nbytes < most


def test_a_speech_model_is_refused(small):
    from hw_asr.transcribe import build_recognizer

    with pytest.raises(UsageError, match="int4 weights are for language models"):
        build_recognizer(open_weights(str(small("whisper")[1]), form="int4"), Plan("torch"))
