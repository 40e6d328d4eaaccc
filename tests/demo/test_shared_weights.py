"""Models of all plans share their weights, so a student's kernel must not be able to spoil them."""

import json

import pytest
import torch

from hw_course.check.course import EXAMPLES
from hw_kernels import guard
from hw_kernels.errors import KernelError
from hw_llm_decode.generate import load_language_model

RMS_NORM = (EXAMPLES / "rms_norm.py").read_text()
STORES = RMS_NORM.replace("# END SOLUTION", "tl.store(weight_ptr + columns, weight * 0, mask=inside)")
PROMPT = [5, 6, 7]


def model_on(device, **options):
    return load_language_model("small-mla-moe", "torch", device, random_weights=True, **options)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("op", "source", "complaint"),
    [
        ("rms_norm", STORES, r"rms_norm\.py: rms_norm in decoder\.0 writes to its input `weight`"),
        ("rms_norm", "def rms_norm(x, w, eps):\n    w.zero_()\n    return 1 / 0", "ZeroDivisionError"),
        ("head_linear", "def head_linear(x, w):\n    w[0, 0] = 9\n    return x", "writes to its input `weight`"),
    ],
    ids=["a kernel stores", "a launcher writes and then fails", "a view of a weight"],
)
def test_the_kernel_is_named_and_torch_stays_right(tmp_path, device, op, source, complaint):
    (tmp_path / f"{op}.py").write_text(source)
    model = model_on(device)
    before = {name: weight.clone() for name, weight in model.weights.made.items()}
    with pytest.raises(KernelError, match=complaint), model.with_plan(f"{op}={tmp_path}").begin([PROMPT]) as session:
        session.step()
    assert all(weight.equal(before[name]) for name, weight in model.weights.made.items())


def test_fp8_weights_are_guarded_too(tmp_path):
    (tmp_path / "fp8_linear.py").write_text("def fp8_linear(*args, **options):\n    args[3].zero_()")
    model = model_on("cpu", weights="fp8")
    right = model.score(PROMPT)
    with pytest.raises(KernelError, match="writes to its input"):
        model.with_plan(f"fp8_linear={tmp_path}").score(PROMPT)
    assert torch.equal(model.score(PROMPT), right)


def test_our_own_backends_have_no_guard(monkeypatch):
    monkeypatch.delattr(guard, "saved")
    model_on("cpu").with_plan("library,decoder.0:rms_norm=example").score(PROMPT)


def test_the_benchmark_names_the_kernel_and_the_next_row_is_right(hw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rms_norm.py").write_text(STORES)
    small = "--model", "small-mla-moe", "--random-weights", "--device", "cpu", "--prompt-tokens", 3, "--new-tokens", 2
    _, out, _ = hw("bench", "--kernels", tmp_path, "--kernels", "decoder.0:rms_norm=example", *small, "--json")
    mine, other = json.loads(out)["rows"]
    assert "rms_norm in decoder.0 writes to its input `weight`" in mine["failures"][0] and other["status"] == "PASS"
