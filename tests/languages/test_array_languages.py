"""What is special to Pallas and MLX: the exchange of arrays with torch, and a check by values alone."""

import json
from importlib import import_module

import pytest
import torch

from hw_course.cases import TABLE, Case
from hw_course.cases.judge import bound, is_right
from hw_kernels.errors import UnavailableError, UserError
from hw_kernels.languages import LANGUAGES

CPU = torch.device("cpu")
BOTH = pytest.mark.parametrize("name", ["pallas", "mlx"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "op", "right", "wrong", "case"),
    [
        ("pallas", "linear", "jnp.where(inside, weight_ref[...], 0)", "weight_ref[...]", "tiny"),
        ("mlx", "softmax", "x - mx.where(top == -mx.inf, 0, top)", "x", "large values"),
    ],
    ids=["Pallas with one operand unmasked", "MLX with no maximum taken away"],
)
def test_a_plausible_mistake_fails(needs, hw, tmp_path, name, op, right, wrong, case):
    needs(name)
    source = LANGUAGES[name].answers[op].read_text(encoding="utf-8")
    (tmp_path / f"{op}.py").write_text(source.replace(right, wrong), encoding="utf-8")
    code, out, _ = hw("check", op, "--kernels", tmp_path, "--json")
    (verdict,) = json.loads(out)
    assert (code, verdict["status"]) == (1, "FAIL") and case in verdict["message"]


@BOTH
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_any_view_crosses_the_boundary_unchanged(needs, name, dtype):
    needs(name)
    x = torch.randn(1, 9, 6, dtype=dtype, requires_grad=True)[:, 1::2].mT
    assert torch.equal(bound("linear", name)(x, torch.eye(4, dtype=dtype)), x)


@BOTH
def test_what_cannot_cross_is_refused(needs, name):
    needs(name)
    with pytest.raises(UnavailableError, match="use --device cpu"):
        bound("softmax", name)(torch.ones(2, 3, device="meta"))
    with pytest.raises(UserError, match="float64"):
        bound("softmax", name)(torch.ones(2, 3, dtype=torch.float64))


@BOTH
def test_softmax_of_a_wholly_masked_row_is_zeros(needs, name):
    needs(name)
    assert bound("softmax", name)(torch.full((1, 5), -torch.inf)).tolist() == [[0] * 5]


@BOTH
def test_attention_with_everything_at_once(needs, name):
    needs(name)
    entry = TABLE["attention"]
    case = Case("all", batch=2, queries=150, keys=167, heads=(4, 2), D=24, Dv=8, causal=True, strided=True)
    arguments = entry.arguments(case, torch.float32, CPU)
    assert is_right(entry, [bound("attention", name)(*arguments)], arguments, tolerance=2e-5)


@pytest.mark.parametrize(
    ("op", "shapes", "options"),
    [
        ("softmax", [(1500, 1500)], {}),
        ("linear", [(1500, 1280), (3840, 1280), (1, 3840), (1500, 3840)], {"scale": 0.5, "out_dtype": "bfloat16"}),
        ("attention", [(1, 16, 1500, 128), (1, 4, 1500, 128), (1, 4, 1500, 128)], {"scale": 0.1, "causal": True}),
    ],
    ids=["softmax", "linear", "attention"],
)
def test_pallas_lowers_for_a_tpu(needs, op, shapes, options):
    """The interpreter takes any block and any operation. This step does not, and it needs no TPU."""
    needs("pallas")
    import jax

    call = getattr(import_module(f"hw_kernels.pallas.{op}"), f"{op}_call")
    traced = call.trace(*(jax.ShapeDtypeStruct(shape, "bfloat16") for shape in shapes), **options, interpret=False)
    assert "tpu_custom_call" in traced.lower(lowering_platforms=("tpu",)).as_text()


def test_pallas_refuses_an_empty_tensor(needs):
    needs("pallas")
    with pytest.raises(UserError, match="empty tensor"):
        bound("softmax", "pallas")(torch.ones(0, 3))
