"""No swap is ever skipped: a bad kernel in any one slot of any model spoils its output."""

import shutil

import pytest
import torch

from families import SMALL, load, our_run, sample_input
from hw_course.check.course import EXAMPLES
from hw_kernels.errors import UsageError
from hw_kernels.plan import Plan
from hw_llm_decode.sampling import Sampling

# Each op's reference, with its parts from torch too, and its result spoiled.
SPOILER = """
import torch
from hw_course.cases.judge import bound

def spoil(x):
    return x * torch.nan if x.is_floating_point() else x.flatten().roll(1).view(x.shape)

def {op}(*args):
    result = bound("{op}")(*args)
    if result is None:
        return args[0].fill_(torch.nan)
    if "{op}" in ("argmax", "topk", "sample_top_p"):
        return (result + 1) % args[0].shape[-1]
    if "{op}" == "normalize_weights":
        return result[0], spoil(result[1])
    return (spoil(result[0]), *result[1:]) if isinstance(result, tuple) else spoil(result)
"""
MODELS = ["llama", "granite", "deepseek-v2-lite", "deepseek-v3", "whisper", "glm-asr"]
SCOPES = [(name, scope) for name in MODELS for scope in ("decoder.1", "decoder.head")]
SCOPES += [(name, scope) for name in MODELS[-2:] for scope in ("encoder.stem", "encoder.1")]


@pytest.mark.parametrize("base", ["torch", pytest.param("tuned", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "scope"), SCOPES)
def test_a_bad_kernel_in_one_layer_spoils_the_output(small, tmp_path, name, scope, base):
    model, inputs = load(small(name)[1], "torch"), [sample_input(SMALL[name]["model_type"], 5)]
    (table,) = (table for table in model.scopes if table.scope == scope)
    for op in sorted(table.slots.keys() - {"sample_top_p"}, key="packed_attention".__eq__):
        if op == "packed_attention":  # only prompts of unequal lengths are packed
            inputs.append(sample_input(SMALL[name]["model_type"], 2 if name != "glm-asr" else 12))
        good_tokens, good_logits = our_run(model, inputs, steps=2)
        folder = tmp_path / op
        folder.mkdir()
        (folder / f"{op}.py").write_text(SPOILER.format(op=op))
        plan = Plan(f"{base},{scope}={folder}")
        tokens, logits = our_run(model.with_plan(plan), inputs, steps=2)
        assert plan.calls[op, str(folder)] > 0, op
        assert not (torch.equal(tokens, good_tokens) and torch.allclose(logits, good_logits, atol=1e-3)), op


def test_the_heads_sampling_kernel_draws_the_tokens(small, tmp_path):
    model = load(small("llama")[1], "torch")
    (tmp_path / "sample_top_p.py").write_text(SPOILER.format(op="sample_top_p"))
    reference, example, spoiled = (
        model.with_plan(f"sample_top_p={backend}").generate(["t5 t6", "t9"], 4, Sampling(1.5, 0.8, seed=2), raw=True)
        for backend in ("torch", "example", tmp_path)
    )
    assert reference == example != spoiled


@pytest.mark.parametrize("op", ["topk", "normalize_weights", "group_count"])
def test_a_routing_step_runs_inside_the_tuned_model(small, tmp_path, op):
    model, inputs = load(small("deepseek-v3")[1], "torch"), [sample_input("deepseek_v3", 5)]
    shutil.copy(EXAMPLES / f"{op}.py", tmp_path)
    plan = Plan(f"tuned,{op}={tmp_path}")
    torch.testing.assert_close(our_run(model.with_plan(plan), inputs, steps=2), our_run(model, inputs, steps=2))
    assert plan.calls[op, str(tmp_path)] >= 2  # for the prompt, and for the step


def test_swapping_a_step_that_the_routing_leaves_out_is_refused(small):
    with pytest.raises(UsageError, match="calls no normalize_weights"):
        load(small("deepseek-v2-lite")[1], "normalize_weights=example")
