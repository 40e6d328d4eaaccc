"""`hw train`, against transformers with PyTorch's AdamW."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from hw_course.check.course import EXAMPLES
from hw_course.train.run import train
from hw_kernels.errors import KernelError, UnavailableError, UserError

TEXT = Path(__file__).parents[2] / "LICENSE"
SHORT = {"batch": 2, "length": 8, "device": "cpu", "compare": 0}
OPTIONS = ["--data", TEXT, *(word for name, value in SHORT.items() for word in (f"--{name}", value))]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """The tiny model, saved after one step."""
    folder = tmp_path_factory.mktemp("tiny")
    train(TEXT, "tiny", "torch", 1, folder, **SHORT)
    return folder


@pytest.fixture(scope="module")
def losses():
    return train(TEXT, "tiny", "torch", 4, **SHORT).losses


def their_training(folder, steps, lr, batch, length):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = AutoTokenizer.from_pretrained(folder).encode(TEXT.read_text("utf-8"), add_special_tokens=False)
    optimiser, losses = torch.optim.AdamW(model.parameters(), lr), []
    for step in range(1, steps + 1):
        starts = Random(f"0 {step}").choices(range(len(ids) - length), k=batch)
        windows = torch.tensor([ids[first : first + length + 1] for first in starts])
        loss = model(windows, labels=windows).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    return losses, model


@pytest.mark.parametrize(("kernels", "tied"), [("torch", True), ("example", False), ("tuned", True)])
def test_the_losses_and_the_saved_weights_are_those_of_transformers(start, tmp_path, kernels, tied):
    theirs = AutoModelForCausalLM.from_pretrained(start)
    if tied:
        theirs.config.tie_word_embeddings, theirs.model.embed_tokens.weight = True, theirs.lm_head.weight
    theirs.save_pretrained(shutil.copytree(start, tmp_path / "before"))
    run = train(TEXT, str(tmp_path / "before"), kernels, 3, tmp_path / "after", lr=1e-3, **SHORT)
    wanted, theirs = their_training(tmp_path / "before", 3, 1e-3, 2, 8)
    assert run.losses == pytest.approx(wanted, abs=1e-4)
    saved = AutoModelForCausalLM.from_pretrained(tmp_path / "after")
    torch.testing.assert_close(saved.state_dict(), theirs.state_dict(), rtol=0, atol=2e-4)


def test_generate_loads_the_saved_model(hw, start):
    code, out, _ = hw("generate", "The", "--model", start, "--raw", "--max-new-tokens", 3, "--device", "cpu", "--json")
    assert (code, len(json.loads(out)[0]["token_ids"])) == (0, 3)


def test_an_interrupted_run_resumes_with_the_same_losses(tmp_path, losses, capsys):
    steps = []

    def interrupt(kernels, step, loss):
        steps.append(step)
        if step == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(TEXT, "tiny", "torch", 4, tmp_path, save_every=0, on_step=interrupt, **SHORT)
    assert train(TEXT, "tiny", "torch", 4, tmp_path, on_step=interrupt, **SHORT).losses == losses
    assert steps == [1, 2, 3, 4] and "resuming after step 2." in capsys.readouterr().err


def test_a_step_that_gives_nan_is_not_saved(tmp_path, losses):
    adamw = "from scratch_reference import OPS\ndef adamw(weight, gradient, m, v, step, lr):\n"
    adamw += "    return OPS['adamw'](weight, gradient, m, v, step, {})\n"
    (tmp_path / "adamw.py").write_text(adamw.format("lr if step < 3 else float('nan')"))
    with pytest.raises(UserError, match="step 3 gave NaN"):
        train(TEXT, "tiny", str(tmp_path), 4, tmp_path / "out", save_every=0, **SHORT)
    (tmp_path / "adamw.py").write_text(adamw.format("lr"))
    assert train(TEXT, "tiny", str(tmp_path), 4, tmp_path / "out", **SHORT).losses == losses


def test_the_files_of_a_killed_save_are_removed(tmp_path):
    (tmp_path / ".unfinished").mkdir()
    (tmp_path / ".unfinished" / ".tmp8QMWwV").touch()
    train(TEXT, "tiny", "torch", 1, tmp_path, **SHORT)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("results", ["x", "weight, x"])
def test_a_kernel_that_returns_the_wrong_tensors_gets_one_line(tmp_path, results):
    (tmp_path / "linear_backward.py").write_text(f"def linear_backward(dy, x, weight, scale):\n    return {results}\n")
    with pytest.raises(KernelError, match=r"step 1 failed: .*hw check"):
        train(TEXT, "tiny", str(tmp_path), 1, **SHORT)


def test_a_text_in_pieces_gives_the_same_bytes(monkeypatch, losses):
    monkeypatch.setattr("hw_course.train.run.PIECE", 100)
    assert train(TEXT, "tiny", "torch", 2, **SHORT).losses == losses[:2]


def test_the_optimiser_must_fit_in_memory(monkeypatch):
    monkeypatch.setattr("hw_course.train.model.free_memory", lambda device: 1_000_000)  # twice the weights
    with pytest.raises(UnavailableError, match="needs at least"):
        train(TEXT, "tiny", "torch", 1, **SHORT)


def test_only_the_chart_needs_altair(tmp_path, losses):
    script = "import sys; sys.modules.update(altair=None); from hw_course.cli import main; main()"
    words = "train", "--kernels", "torch", "--steps", 1, "--out", tmp_path, "--json", *OPTIONS
    result = subprocess.run([sys.executable, "-c", script, *map(str, words)], capture_output=True, text=True)
    assert json.loads(result.stdout)["losses"] == pytest.approx(losses[:1]) and "needs altair" in result.stderr


def test_two_processes_give_the_losses_of_one(losses):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "hw_course", "train", *map(str, OPTIONS), "--steps=4", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["losses"] == pytest.approx(losses, abs=1e-4)


@pytest.mark.parametrize("op", ["linear_backward", "rms_norm_backward", "attention_backward", "softmax"])
def test_a_kernel_in_one_layer_is_run_there(tmp_path, losses, op):
    shutil.copy(EXAMPLES / f"{op}.py", tmp_path)
    models = []
    run = train(TEXT, "tiny", f"decoder.1={tmp_path}", 2, on_load=models.append, **SHORT)
    assert run.losses == pytest.approx(losses[:2], abs=1e-4)
    calls = models[0].plan.calls
    assert 0 < calls[op, str(tmp_path)] <= calls[op, "torch"]


def test_the_command_draws_both_losses_and_lists_what_is_todo(hw, tmp_path):
    code, out, err = hw("train", *OPTIONS, "--kernels=swiglu=example", "--steps=2", "--compare=2", "--out", tmp_path)
    assert code == 0 and "torch's loss" in out and "TODO: swiglu_backward." in err
    assert "<svg" in (tmp_path / "loss.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "code", "reason"),
    [
        (["--model", "granite"], 2, "is a mixture of experts, and cannot be trained here"),
        (["--model", "whisper"], 2, "is a speech model, and cannot be trained here"),
        (["--data", "missing.txt"], 1, "cannot read missing.txt"),
        (["--length", 600], 2, "context has only 512"),
        (["--dtype", "fp16"], 2, "round to zero"),
        (["--lr", "nan"], 2, "above 0"),
        (["--lr", 1e30], 1, "try a smaller --lr"),
        (["--kernels", "paged_attention=example"], 2, "calls no paged_attention"),
        (["--out", TEXT.parent], 2, "has other files in it"),
        (["--out", TEXT], 1, "cannot use"),
    ],
)
def test_bad_input_gets_one_line(hw, small, options, code, reason):
    if options[0] == "--model":
        options = ["--model", small(options[1])[1]]
    got, out, err = hw("train", *OPTIONS, *options)
    assert (got, out) == (code, "") and reason in err.splitlines()[-1]


def test_a_folder_with_another_run_is_refused(hw, start):
    code, _, err = hw("train", *OPTIONS, "--seed", 1, "--out", start)
    assert code == 2 and "holds a run with another --seed (0)" in err


@pytest.mark.gpu
@pytest.mark.parametrize("kernels", ["example", "tuned"])
def test_a_graph_follows_the_losses_of_torch(kernels):
    run = train(TEXT, "tiny", kernels, 4, **SHORT | {"device": "cuda", "compare": 4}, dtype="fp32")
    assert run.losses == pytest.approx(run.torch_losses, abs=0.02)  # on a GPU, `tl.dot` rounds fp32 to TF32
    assert run.losses[-1] < run.losses[0] - 0.5
