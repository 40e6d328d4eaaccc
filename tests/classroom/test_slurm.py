"""Jobs on a real Slurm, which has no accounting."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from cluster import ask, wait_until
from hw_course.bench import on_slurm
from hw_course.slurm import run_on_slurm
from hw_kernels.errors import UnavailableError, UsageError, UserError
from hw_llm_decode import generate
from hw_llm_decode.checkpoint import Checkpoint

pytestmark = pytest.mark.slow


@pytest.fixture
def run(slurm, tmp_path, monkeypatch):
    """A job cannot import this module, so its function must be a local one, which is sent whole."""
    monkeypatch.setattr("hw_course.slurm.ASK_EVERY_S", 1)

    def run(function, items, folder=tmp_path, gpu=False, **options):
        return run_on_slurm(function, items, folder, name="test", gpu=gpu, minutes=5, memory_gb=1, **options)

    return run


@pytest.fixture
def sent(slurm, tmp_path, monkeypatch):
    """Whether each job that `hw bench` would have queued asks for a GPU."""
    jobs = []

    def send(work, gpu, stage):
        jobs.append(gpu)
        raise UserError("queued")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(on_slurm, "send", send)
    return jobs


def test_an_array_gives_its_results_in_order(run, tmp_path, capfd):
    def slowly(seconds):
        time.sleep(seconds)
        return seconds, os.environ["SLURM_ARRAY_TASK_ID"]

    ticks, folder = [], tmp_path / "Zoë's $HOME #1"
    assert run(slowly, [2, 0, 1], folder, tick=lambda: ticks.append(1)) == [(2, "0"), (0, "1"), (1, "2")]
    assert len(ticks) >= 2 and len(list(folder.glob("*/*_log.out"))) == 3
    assert run(slowly, []) == [] and capfd.readouterr() == ("", "")


def test_slurms_variables_overrule_the_request(run, monkeypatch):
    def granted(_):
        command = ["squeue", "--noheader", "--jobs", os.environ["SLURM_JOB_ID"], "--format=%P %a %b %l %m %C"]
        return subprocess.check_output(command, text=True).replace("gres:", "").replace("gres/", "").split()

    assert run(granted, [0], gpu=True) == [["main", "(null)", "gpu:1", "5:00", "1G", "4"]]
    variables = {"PARTITION": "other", "ACCOUNT": "class", "GRES": "none", "TIMELIMIT": "7", "MEM_PER_NODE": "2G"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    assert run(granted, [0], gpu=True) == [["other", "class", "N/A", "7:00", "2G", "4"]]


@pytest.mark.parametrize("end", ["killed", "cancelled", "raising"])
def test_a_lost_job_names_its_log_once_the_others_have_ended(run, tmp_path, monkeypatch, capfd, end):
    def work(role):
        if role == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if role == "cancelled":
            subprocess.run("scancel ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID; sleep 60", shell=True)
            return "the child crashed"
        if role == "raising":
            raise ValueError("a bug")
        time.sleep(2)
        (tmp_path / f"{role}.done").touch()

    monkeypatch.setenv("SQUEUE_STATES", "all")
    with pytest.raises(UserError, match=r"^Slurm job \d+_0 failed or was stopped; see .*$") as caught:
        run(work, [end, "healthy"])
    assert Path(str(caught.value).partition("; see ")[2]).is_file()
    assert [file.stem for file in tmp_path.glob("*.done")] == ["healthy"] and capfd.readouterr() == ("", "")


def test_a_users_error_comes_back_as_it_was_and_the_requeue_signal_does_nothing(run):
    def work(_):
        os.kill(os.getpid(), signal.SIGUSR2)
        raise UsageError("no such plan")

    with pytest.raises(UsageError, match=r"^no such plan$"):
        run(work, [0])


def test_an_interrupt_cancels_the_jobs(run, slurm):
    with pytest.raises(KeyboardInterrupt):
        run(time.sleep, [600] * 6, tick=lambda: signal.default_int_handler(signal.SIGINT, None))
    wait_until(lambda: not ask("squeue", "--noheader"), slurm)


def test_a_refusal_is_one_line(run, tmp_path, monkeypatch, capfd):
    with pytest.raises(UserError, match="misreads %"):
        run(abs, [1], tmp_path / "100%just")
    monkeypatch.setenv("SBATCH_PARTITION", "nowhere")
    with pytest.raises(UserError, match=r"^sbatch refused the job: invalid partition specified: nowhere.*$"):
        run(abs, [1, 2])
    assert capfd.readouterr() == ("", "")


def test_without_slurm(hw, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UnavailableError):
        run_on_slurm(abs, [1], tmp_path, name="test", gpu=False, minutes=1, memory_gb=1)
    code, out, err = hw("bench", "--slurm")
    assert (code, out) == (3, "") and err.startswith("error: there is no Slurm here")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("asr --random-weights --kernels exampel", "example"),
        ("llm --random-weights --kernels decoder.99=example", "decoder.99"),
        ("asr --random-weights --device tpu", "tpu"),
        ("asr --data nowhere", "nowhere"),
        ("ops --op sofmax", "softmax"),
        ("ops --kernels sofmax=example", "softmax"),
        ("ops --dtype fp7", "fp7"),
    ],
)
def test_bench_tells_a_mistake_before_it_queues(hw, sent, arguments, cause):
    code, _, err = hw("bench", "--slurm", *arguments.split())
    assert code in (1, 2) and cause in err and not sent


def test_bench_asks_for_a_gpu_unless_told_not_to(hw, sent):
    for arguments in ("ops", "ops --device cuda:1", "asr --random-weights", "asr --random-weights --device cpu"):
        hw("bench", "--slurm", *arguments.split())
    assert sent == [True, True, True, False]


def test_bench_fetches_the_gpus_model_and_not_the_interpreters(hw, sent, small, monkeypatch):
    fetched, folder = [], str(small("llama")[1])
    monkeypatch.setattr(generate, "DEFAULT_MODEL", folder)
    monkeypatch.setattr(Checkpoint, "fetch_weights", lambda checkpoint: fetched.append(checkpoint.name))
    hw("bench", "llm", "--slurm", "--kernels", "example", "--prompt-tokens", 8, "--new-tokens", 2)
    assert fetched == [folder] and sent == [True]


def test_bench_gives_a_local_runs_rows_from_weights_that_it_fetched(hw, slurm, tmp_path):
    """The job is offline, so it passes only if all that it needs was fetched before."""
    arguments = ["bench", "asr", "--kernels", "torch", "--limit", "1", "--device", "cpu", "--json"]
    environment = {name: value for name, value in os.environ.items() if name != "HF_HUB_CACHE"}
    there = subprocess.run(
        [sys.executable, "-m", "hw_course", *arguments, "--slurm"],
        env=environment | {"HF_HOME": str(tmp_path / "hub")},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert there.returncode == 0, there.stderr
    assert list(tmp_path.glob("hub/**/model.safetensors")) and list(tmp_path.glob("hw_slurm/*/*_log.out"))
    shutil.rmtree(tmp_path / "hub")

    def untimed(output):
        keys = ("model", "kernels", "status", "wer", "sample", "new_tokens", "calls")
        return [(list(row), *map(row.get, keys)) for row in json.loads(output)["rows"]]

    assert untimed(there.stdout) == untimed(hw(*arguments)[1])


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a node whose GPU is not real")
def test_bench_does_not_settle_for_a_gpu_nodes_cpu(hw, slurm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, out, err = hw("bench", "asr", "--random-weights", "--slurm")
    assert (code, out) == (3, "") and "PyTorch sees no GPU" in err


def test_a_benchmarks_job_is_offline(run):
    def is_offline():
        import huggingface_hub

        return huggingface_hub.is_offline_mode()

    assert run(on_slurm.offline, [is_offline]) == [True]
