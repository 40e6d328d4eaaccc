"""The backend `library` in small models."""

import pytest

from families import SMALL, load, our_run, relative_error, sample_input
from hw_kernels.plan import UNFUSED, Plan
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.loading import open_weights, sketch
from hw_llm_decode.variant import Variant

MODELS = ["llama", "granite", "deepseek-v2-lite", "deepseek-v3", "whisper", "glm-asr"]


def assert_like_torch(model, inputs, limit):
    """Returns the plan `library`, with its calls counted."""
    tokens, wanted = our_run(model, inputs, steps=4)
    ours = model.with_plan("library")
    assert relative_error(our_run(ours, inputs, 4, forced=tokens)[1], wanted).median() < limit
    return ours.plan


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_torchs_logits_and_calls_no_reference(small, name):
    inputs = [sample_input(SMALL[name]["model_type"], size) for size in (5, 9)]
    plan = assert_like_torch(load(small(name)[1], "torch"), inputs, 1e-5)
    assert {backend for _, backend in plan.calls} == {"library", UNFUSED}


@pytest.mark.parametrize(("form", "sparse", "limit"), [("fp8", None, 0.02), (None, "2,4", 1e-5)])
def test_fp8_weights_and_sparse_prompts(form, sparse, limit):
    weights = open_weights("small-mla-moe", "cpu", random=True, form=form)
    model = LanguageModel(weights, Plan("torch"), Variant.parse(None, sparse, None))
    plan = assert_like_torch(model, [list(range(3, 14))], limit)
    assert {op for op, backend in plan.calls if backend == "torch"} <= {"cast_per_token"}


@pytest.mark.parametrize("form", ["full", "fp8"])
def test_no_swap_keeps_library_out_of_a_graph(form):
    weights = open_weights("small-mla-moe", "cpu", random=True, form=form)

    def tables(text):
        return sketch(LanguageModel, weights, Plan(text)).scopes

    for op in "rms_norm", "linear", "swiglu", "softmax", "topk", "group_count":
        assert not any(table.waiting_ops for table in tables(f"library,{op}=example")), op


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["bf16", "fp16", "fp32"])
@pytest.mark.parametrize("form", ["full", "fp8"])
def test_a_graph_replays_it(form, dtype):
    model = LanguageModel(open_weights("small-mla-moe", "cuda", dtype, random=True, form=form), Plan("torch"))
    assert model.with_plan("library").eager_because is None
    assert_like_torch(model, [list(range(3, 14)), [5, 6]], 0.1)
