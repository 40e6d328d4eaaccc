import os

import pytest
import torch

from hw_kernels.backends import KernelError
from hw_kernels.errors import UnavailableError, UsageError
from hw_kernels.files import LoadError
from hw_kernels.plan import UNFUSED, Plan

SCOPES = ["encoder.stem", "encoder.0", "encoder.1", "encoder.2", "decoder.0", "decoder.1", "decoder.head"]
USES = ["norm_linear", "attention"]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "mine"
    folder.mkdir()
    (folder / "rms_norm.py").write_text("def rms_norm(x, weight, eps):\n    return x + 1\n")
    (folder / "softmax.py").write_text('def softmax(x):\n    raise NotImplementedError("TODO: a hint")\n')
    return folder


def tables(text):
    plan = Plan(text)
    bound = [plan.bind(scope, USES) for scope in SCOPES]
    plan.check(bound)
    return {table.scope: table for table in bound}


def owners(text, op):
    return {scope: table.slots[op].backend for scope, table in tables(text).items()}


@pytest.mark.parametrize(
    ("rule", "reached"),
    [
        ("mine", SCOPES),
        ("rms_norm=mine", SCOPES),
        (" decoder.1 = mine ", ["decoder.1"]),
        ("encoder.0-1:rms_norm=mine", ["encoder.0", "encoder.1"]),
        ("decoder=mine", ["decoder.0", "decoder.1", "decoder.head"]),
        ("encoder.stem:rms_norm=mine", ["encoder.stem"]),
    ],
)
def test_a_rule_reaches_its_scopes_and_undoes_the_fusion_there(mine, rule, reached):
    assert owners(f"tuned,{rule}", "rms_norm") == {s: "mine" if s in reached else "tuned" for s in SCOPES}
    assert owners(f"tuned,{rule}", "norm_linear") == {s: UNFUSED if s in reached else "tuned" for s in SCOPES}
    assert set(owners(f"tuned,{rule}", "attention").values()) == {"tuned"}


def test_the_last_rule_wins(mine):
    assert set(owners("mine,example", "rms_norm").values()) == {"example"}
    assert owners("tuned,decoder.0=torch", "attention")["decoder.0"] == UNFUSED


def test_calls_are_counted_through_a_fusion(mine):
    plan = Plan("mine")
    y = plan.bind("decoder.0", USES).norm_linear(torch.zeros(1, 2), None, 0.0, torch.ones(3, 2))
    assert y.tolist() == [[2, 2, 2]]
    assert plan.calls == {("norm_linear", UNFUSED): 1, ("rms_norm", "mine"): 1, ("linear", "torch"): 1}


def test_a_whole_folder_passes_over_what_is_unfinished(mine):
    assert set(owners("mine", "softmax").values()) == {"torch"}
    assert Plan("mine").unfinished(list(tables("mine").values())) == ["softmax"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tunde", "did you mean 'tuned'"),
        ("mien", "did you mean 'mine'"),
        ("rmsnorm=mine", "did you mean 'rms_norm'"),
        ("decodr.1=mine", "did you mean 'decoder.1'"),
        ("decoder.12=mine", "no scope 'decoder.12'"),
        ("gelu=example", "calls no gelu"),
        ("linear=mine", "mine has no linear.py"),
        ("softmax=mine", "still has a TODO"),
        ("tuned,", "incomplete"),
        ("rms_norm=", "incomplete"),
        (".", "no file that is named after an op"),
    ],
)
def test_a_bad_plan_is_refused_with_the_nearest_name(mine, text, message):
    with pytest.raises(UsageError, match=message):
        tables(text)


def test_an_edit_shows_at_once_even_in_a_neighbouring_file(mine):
    (mine / "rms_norm.py").write_text("from helper import N\ndef rms_norm(x, weight, eps):\n    return N\n")
    for value in (1, 2):
        (mine / "helper.py").write_text(f"N = {value}\n")
        os.utime(mine / "helper.py", (0, 0))
        assert Plan("mine").bind("decoder.0", ["rms_norm"]).rms_norm(0, 0, 0) == value


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("def rms_norm(:\n", LoadError, r"rms_norm.py:1: SyntaxError"),
        ("\nimport nothing_like_it\n", LoadError, r"rms_norm.py:2: ModuleNotFoundError"),
        ("def rmsnorm(x): ...\n", LoadError, "defines no function named rms_norm"),
        ("def rms_norm(x, weight, eps):\n    return 1 / 0\n", KernelError, r"rms_norm.py:2: ZeroDivisionError"),
    ],
)
def test_a_broken_file_is_named_with_its_line(mine, source, error, message):
    (mine / "rms_norm.py").write_text(source)
    with pytest.raises(error, match=message):
        Plan("mine").bind("decoder.0", ["rms_norm"]).rms_norm(0, 0, 0)


@pytest.mark.parametrize("name", ["library", "track"])
def test_a_folder_of_kernels_hides_the_built_in_backend_of_its_name(mine, name):
    mine.with_name(name).mkdir()
    assert not Plan(name).folders  # the folder has no kernels yet

    mine.replace(mine.with_name(name))
    plan = Plan(name)
    assert plan.folders == {name}
    assert plan.has_kernels
    assert plan.bind("decoder.0", ["rms_norm"]).rms_norm(1, None, 0.0) == 2
    assert plan.unfinished(list(tables(name).values())) == ["softmax"]


def test_without_triton_only_torch_and_library_are_available(monkeypatch):
    monkeypatch.setattr("hw_kernels.backends.has_triton", lambda: False)
    assert not Plan("torch").has_kernels
    assert not Plan("library").has_kernels
    with pytest.raises(UnavailableError, match="needs Triton"):
        Plan("tuned")
