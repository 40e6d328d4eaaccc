"""The models that a kernel is marked in: the real code at a small size, with random weights, so nothing is fetched."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from hw_course.harness.model_workload import ModelWorkload, SpeechWorkload, TextWorkload
from hw_kernels.plan import Plan
from hw_llm_decode.checkpoint import RandomCheckpoint
from hw_llm_decode.variant import Variant
from hw_llm_decode.weights import Weights

LANGUAGE, SPEECH, IN_FP8, IN_INT4, SPARSE = MODELS = (
    "a small MLA/MoE model",
    "a small Whisper",
    "a small MLA/MoE model in fp8",
    "a small MLA/MoE model in four bits",
    "a small MLA/MoE model with sparse prompts",
)
SMALL_WHISPER = {
    "vocab_size": 500, "decoder_start_token_id": 1, "d_model": 96, "max_source_positions": 100,
    "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 160,
    "decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 160,
}  # fmt: skip
BATCH, PROMPT_TOKENS, STEPS = 2, 9, 3


def small_workload(model: str, device: str) -> ModelWorkload:
    checkpoint = RandomCheckpoint("whisper-tiny" if model == SPEECH else "small-mla-moe")
    checkpoint.config = checkpoint.config | (SMALL_WHISPER if model == SPEECH else {"num_hidden_layers": 2})
    checkpoint.generation = {}
    weights = Weights(checkpoint, torch.device(device), torch.float32, model == IN_FP8, int4=model == IN_INT4)
    if model == SPEECH:
        return SpeechWorkload(weights, BATCH, STEPS)
    variant = Variant.parse(sparse="2,4" if model == SPARSE else None)
    return TextWorkload(weights, BATCH, STEPS, prompt_tokens=PROMPT_TOKENS, variant=variant)


@cache
def model_for(op: str) -> str | None:
    """The first model that calls the op. Some exercises are in no model."""
    if op in ("packed_attention", "sample_top_p"):  # these runs have prompts of equal lengths, and are greedy
        return None
    for model in MODELS:
        workload = small_workload(model, "cpu")
        if any(op in scope.slots for scope in workload.build(workload.weights.sketch(), Plan("torch")).scopes):
            return model
    return None


def decode(model: str, plan: Plan, device: str) -> tuple[Tensor, Tensor]:
    """The logits [steps × batch, vocabulary] and the choices [steps × batch, 1].

    The tokens fed are fixed, so that a near tie cannot send two plans different ways.
    """
    workload = small_workload(model, device)
    workload.prepare()
    fed: Sequence[Tensor] = torch.arange(STEPS * BATCH, device=device).view(STEPS, BATCH, 1).unbind()
    steps = [
        (each.logits.cpu().clone(), each.tokens.cpu().clone())
        for each in workload.follow(workload.build(workload.weights, plan), fed)
    ]
    return torch.cat([logits for logits, _ in steps]), torch.cat([tokens for _, tokens in steps])


@cache
def reference_logits(model: str, device: str) -> Tensor:
    return decode(model, Plan("torch", graphs=False), device)[0]
