"""The commands as a user meets them: what they print, and how they exit."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file, save_file

from hw_course.bench.data import SAMPLES

CLIP = SAMPLES / "bakery.flac"


@pytest.fixture
def llama(small, tmp_path):
    return shutil.copytree(small("llama-yarn")[1], tmp_path / "llama")


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps({key: value for key, value in config.items() if value != "absent"}))


def assert_one_line(result, code, *words):
    exit_code, out, err = result
    (line,) = [line for line in err.splitlines() if not line.endswith(" ...")]
    assert (exit_code, out) == (code, "")
    assert line.startswith("error: ") and all(word in line for word in words), line


def test_help_imports_nothing_heavy():
    code = "import sys; from hw_course.cli import run; run([]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    "moment",
    [
        "signal.raise_signal(2)",
        "with contextlib.suppress(BaseException): signal.raise_signal(2)",  # as some libraries do
    ],
)
def test_ctrl_c_during_the_first_imports_prints_nothing(moment):
    code = f"""if True:
        import contextlib, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        class Finder:
            def find_spec(name, *_):
                if name == "typer":
                    {moment}
        sys.meta_path.insert(0, Finder)
        from hw_course.cli import main
        main()
    """
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (130, "", "")


def test_ctrl_c_in_a_finaliser_is_not_lost():
    code = """if True:
        import signal, weakref
        from hw_course.cli.process import as_a_command
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with as_a_command():
            weakref.finalize(set(), signal.raise_signal, 2)
    """
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")


def test_transcribe_goes_on_past_a_bad_file(hw, tmp_path):
    bad = tmp_path / "[red]notes.wav"
    bad.write_text("not audio")
    code, out, err = hw("transcribe", bad, CLIP, "--json", "--device", "cpu")
    first, second = json.loads(out)
    assert code == 1 and str(bad) in err
    assert first.keys() == {"file", "error"} and second.keys() == {"file", "text", "token_ids"}
    assert second["text"].strip() == CLIP.with_suffix(".txt").read_text().strip()


def test_generate_streams_the_text_that_json_gives(hw, llama):
    arguments = "generate", "t5 t6", "--model", llama, "--raw", "--max-new-tokens", 5, "--device", "cpu"
    (answer,) = json.loads(hw(*arguments, "--json")[1])
    assert answer.keys() >= {"prompt", "text", "token_ids"} and len(answer["token_ids"]) == 5
    assert hw(*arguments)[:2] == (0, answer["text"] + "\n")


def test_doctor_tries_a_kernel(hw):
    code, out, _ = hw("doctor", "--json")
    assert code == 0
    assert {finding["name"]: finding["works"] for finding in json.loads(out)}["kernels, interpreted"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["transcribe", "absent.wav"], 1, "absent.wav"),
        (["transcribe", CLIP, "--language", "Germn"], 1, "did you mean 'german'"),
        (["transcribe", CLIP, "--kernels", "tuned,sofmax=example"], 2, "did you mean 'softmax'"),
        (["transcribe", CLIP, "--kernels", "rms_norm=example"], 2, "calls no rms_norm"),
        (["transcribe", CLIP, "--model", "wisper-tiny"], 1, "did you mean 'whisper-tiny'"),
        (["transcribe", CLIP, "--dtype", "int4"], 2, "int4"),
        (["transcribe", CLIP, "--device", "cuda:99"], 3, "no GPU"),
        (["generate", "hello", "--top-p", "2"], 2, "top-p"),
        (["generate", "hello", "--model", "whisper-tiny"], 1, "not a language model"),
        (["generate"], 2, "give either some prompts"),
        (["bench", "my_kernels"], 2, "--kernels"),
        (["bench", "ops", "--device", "cpu"], 3, "needs a GPU"),
        (["bench", "ops", "--kernels", "tuned,encoder.1:gelu=example"], 2, "write 'gelu=example'"),
        (["bench", "ops", "--kernels", "tuned,decoder.3=torch"], 2, "in no layer"),
        (["bench", "--batch", "0"], 2, "--batch"),
        (["bench", "--data", "absent"], 1, "no such file"),
        (["bench", "--model", "deepseek-v3", "--random-weights"], 3, "GB of memory"),
    ],
)
def test_a_mistake_gets_one_line(hw, arguments, code, words):
    assert_one_line(hw(*arguments), code, words)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "mamba"}, "architecture 'mamba'"),
        ({"hidden_size": "absent"}, "has no 'hidden_size'"),
        ({"intermediate_size": 40}, "config.json implies [40, 36]"),
        ({"attention_bias": True}, "attention_bias"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantised"),
    ],
)
def test_a_config_that_cannot_be_followed(hw, llama, changes, words):
    edit_config(llama, **changes)
    assert_one_line(hw("generate", "t5", "--raw", "--model", llama), 1, words)


def test_a_missing_tensor_a_truncated_shard_and_a_missing_shard(hw, llama):
    shard = min(llama.glob("*.safetensors"))
    tensors = load_file(shard)
    name = min(tensors)
    save_file({key: value.clone() for key, value in tensors.items() if key != name}, shard)
    assert_one_line(hw("generate", "t5", "--raw", "--model", llama), 1, f"no tensor named {name}")
    shard.write_bytes(shard.read_bytes()[:-100])
    assert_one_line(hw("generate", "t5", "--raw", "--model", llama), 1, shard.name, "truncated")
    shard.unlink()
    assert_one_line(hw("generate", "t5", "--raw", "--model", llama), 1, f"has no {shard.name}")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["t5 " * 300, "--raw"], "context of 256"), (["", "--raw"], "empty"), (["t5"], "--raw"), (["caf\udce9"], "UTF-8")],
)
def test_a_prompt_that_cannot_be_read(hw, llama, arguments, words):
    assert_one_line(hw("generate", *arguments, "--model", llama), 1, words)


def test_no_network(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-m", "hw_course", "generate", "hi"], capture_output=True, text=True, env=offline
    )
    assert_one_line((result.returncode, result.stdout, result.stderr), 1, "is not downloaded", "network")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["bench", "--model", "small-mla-moe", "--random-weights"], 0),
        (["check", "gelu", "--solution"], 3),
        (["doctor"], 0),
    ],
)
def test_where_triton_has_no_wheel(arguments, code):
    script = "import sys; sys.modules['triton'] = None; from hw_course.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert result.returncode == code and "Traceback" not in result.stderr, result.stderr
