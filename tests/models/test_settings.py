"""Each setting of a checkpoint is changed in turn. We must then agree with transformers, or name the setting."""

import json
import os
import shutil
from functools import reduce

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from families import AUTO, SMALL, YARN, load, our_run, relative_error, sample_input, their_logits
from hw_kernels.errors import UserError

ABSENT = object()
THOROUGH = "HW_EVERY_VALUE" in os.environ  # several values for each key, which takes minutes
WORDS = {"topk_method": "greedy", "rope_type": "linear", "dtype": "bfloat16"}
# Keys that transformers acts on, although it does not write them.
UNWRITTEN = {
    "is_causal": False, "sliding_window": 2, "attention_chunk_size": 2, "attention_multiplier": 0.9, "rope_theta": 7.0,
    "original_max_position_embeddings": 16, "partial_rotary_factor": 0.7, "num_experts": 4, "num_local_experts": 4,
    "rope_scaling": {"type": "linear", "factor": 3.0}, "transformers_weights": "other.safetensors",
}  # fmt: skip
UNWRITTEN_IN_ROPE = {"truncate": False, "attention_factor": 1.7, "mscale": 2.0, "mscale_all_dim": 0.4, "factor": 2.0}
GENERATION = {
    "repetition_penalty": 1.3, "no_repeat_ngram_size": 1, "num_beams": 3, "do_sample": True, "min_new_tokens": 4,
    "min_length": 30, "max_length": 12, "max_new_tokens": 2, "forced_bos_token_id": 0, "forced_eos_token_id": 0,
    "bad_words_ids": [[5]], "sequence_bias": [[[5], 9.0]], "stop_strings": ["t5"], "guidance_scale": 2.0,
    "exponential_decay_length_penalty": [1, 2.0], "max_time": 1e-9, "suppress_tokens": [5],
    "begin_suppress_tokens": [5], "penalty_alpha": 0.6, "encoder_repetition_penalty": 2.0,
}  # fmt: skip


@pytest.fixture
def copy_of(small, tmp_path):
    return lambda name: shutil.copytree(small(name)[1], tmp_path / name)


def rewrite(file, changes):
    """`changes` maps a key, or a path of keys, to its new value."""
    settings = json.loads(file.read_text())
    for path, value in changes.items():
        *parents, key = [path] if isinstance(path, str) else path
        parent = reduce(dict.get, parents, settings)
        parent.pop(key, None) if value is ABSENT else parent.update({key: value})
    file.write_text(json.dumps(settings))


def other_values(key, value):
    if isinstance(value, bool):
        others = [not value]
    elif isinstance(value, int):
        others = [value // 2, value + 1, 0, -1]
    elif isinstance(value, float):
        others = [1.5 * value + 0.1, 0.0]
    else:
        others = [WORDS.get(key, "relu")]
    return [*others, ABSENT, None, "text"] if THOROUGH else others[:1]


def changes_to(settings, path=()):
    unwritten = UNWRITTEN_IN_ROPE if path[-1:] == ("rope_parameters",) else UNWRITTEN
    yield from (((*path, key), value) for key, value in unwritten.items() if key not in settings)
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from changes_to(value, (*path, key))
        elif key not in ("model_type", "decoder_start_token_id"):  # generation_config.json overrides the second
            yield from (((*path, key), other) for other in other_values(key, value))


def our_answer(folder, family):
    tokens, logits = our_run(load(folder, "torch"), [sample_input(family, 9)], steps=2)
    return tokens[0].tolist(), logits[0]


def their_answer(folder, family, tokens):
    model = AUTO.get(family, transformers.AutoModelForCausalLM).from_pretrained(folder, dtype=torch.float32)
    return their_logits(model.requires_grad_(False), sample_input(family, 9), tokens, seconds=2)


def assert_agrees(folder, family):
    tokens, logits = our_answer(folder, family)
    assert relative_error(logits, their_answer(folder, family, tokens)).max() < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SMALL if THOROUGH or name not in ("llama", "deepseek-v2-lite")])
def test_each_key_of_the_config_is_obeyed_or_named(copy_of, capsys, name):
    folder, family = copy_of(name), SMALL[name]["model_type"]
    original, ignored, compared = (folder / "config.json").read_text(), [], 0
    for path, value in changes_to(json.loads(original)):
        (folder / "config.json").write_text(original)
        rewrite(folder / "config.json", {path: value})
        try:
            tokens, logits = our_answer(folder, family)
        except UserError as error:
            assert "\n" not in str(error)
            continue
        if path[-1] in capsys.readouterr().err:
            continue
        try:
            wanted = their_answer(folder, family, tokens)
        except Exception:  # transformers cannot run this model, so there is nothing to agree with
            continue
        compared += 1
        if not relative_error(logits, wanted).nan_to_num().max() < 1e-4:
            ignored.append((path, value))
    assert not ignored and compared > 10, "\n".join(map(str, ignored))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("llama-yarn", {("rope_parameters", "truncate"): False}),
        ("llama-yarn", {("rope_parameters", "original_max_position_embeddings"): ABSENT}),
        ("llama", {"rope_scaling": YARN}),
        ("llama", {"attention_multiplier": 0.9}),
        ("llama", {"pruned_heads": {}, "sliding_window": 10**6, "dtype": ABSENT, "torch_dtype": "auto"}),
        ("granite", {"attention_multiplier": ABSENT, "rms_norm_eps": ABSENT}),
        ("whisper", {"activation_function": "relu"}),
        ("whisper", {"activation_function": "gelu_new"}),
        ("glm-asr", {("audio_config", "hidden_act"): "relu", "projector_hidden_act": "silu"}),
    ],
)
def test_these_settings_are_obeyed(copy_of, name, changes):
    rewrite((folder := copy_of(name)) / "config.json", changes)
    assert_agrees(folder, SMALL[name]["model_type"])


def test_a_null_that_is_needed_is_named(copy_of):
    rewrite((folder := copy_of("llama-yarn")) / "config.json", {("rope_parameters", "factor"): None})
    with pytest.raises(UserError, match="factor"):
        load(folder, "torch")


@pytest.mark.parametrize(("tied", "stored"), [(True, "both"), (True, "head"), (False, "both")])
@pytest.mark.parametrize(
    ("name", "head"),
    [("llama", "lm_head.weight"), ("whisper", "proj_out.weight"), ("glm-asr", "language_model.lm_head.weight")],
)
def test_a_stored_head_is_used(copy_of, name, head, tied, stored):
    folder, tensors = copy_of(name), {}
    for file in folder.glob("model*"):
        tensors |= load_file(file) if file.suffix == ".safetensors" else {}
        file.unlink()
    (table,) = (key for key in tensors if "embed_tokens" in key)
    tensors[head] = (tensors[table] if stored == "both" else tensors.pop(table)).flip(0)
    save_file(tensors, folder / "model.safetensors")
    rewrite(folder / "config.json", {"tie_word_embeddings": tied})
    assert_agrees(folder, SMALL[name]["model_type"])


def test_a_whole_number_is_read_as_a_float(small, copy_of):
    rewrite((folder := copy_of("deepseek-v2")) / "config.json", {"routed_scaling_factor": 3})
    assert our_answer(folder, "deepseek_v2")[1].equal(our_answer(small("deepseek-v2")[1], "deepseek_v2")[1])


@pytest.mark.parametrize("name", ["llama", "whisper"])
def test_a_bare_model_in_one_file_wins_over_stale_shards(small, copy_of, name):
    tensors = {key: x.flip(0) for key, x in small(name)[0].model.state_dict().items()}
    save_file(tensors, (folder := copy_of(name)) / "model.safetensors")
    assert_agrees(folder, name)


def test_a_chat_template_that_fails_gets_one_line(copy_of):
    ((folder := copy_of("llama")) / "chat_template.jinja").write_text("{{ raise_exception('no system message') }}")
    with pytest.raises(UserError, match="no system message"):
        load(folder, "torch").generate(["t5"])


def test_equal_tied_tensors_are_held_once(small):
    decoder = load(small("llama")[1], "torch").decoder
    assert decoder.head is decoder.table


@pytest.mark.parametrize("file", ["generation_config.json", "config.json"])
def test_a_generation_setting_that_is_not_used_is_named(copy_of, capsys, file):
    folder = copy_of("llama")
    load(folder, "torch")
    assert "warning" not in capsys.readouterr().err
    if file == "config.json":  # transformers looks there only if there is no file of generation settings
        (folder / "generation_config.json").unlink()
    rewrite(folder / file, GENERATION)
    load(folder, "torch")
    (warning,) = capsys.readouterr().err.splitlines()
    assert all(f"{key} = " in warning for key in GENERATION)


@pytest.mark.parametrize("value", ["text", [1], [[1, 999]], {"a": "b"}])
@pytest.mark.parametrize("key", ["decoder_start_token_id", "lang_to_id", "forced_decoder_ids", "task", "language"])
def test_a_malformed_part_of_whispers_prompt_is_named(copy_of, key, value):
    rewrite((folder := copy_of("whisper")) / "generation_config.json", {key: value})
    with pytest.raises(UserError, match=key):
        load(folder, "torch")


def test_logits_that_are_nan_get_a_message(small):
    noise = sample_input("whisper", 9)
    for name, run in (("llama", lambda m: m.generate(["t5"], raw=True)), ("whisper", lambda m: m.transcribe([noise]))):
        model = load(small(name)[1], "torch")
        model.decoder.head[7, 0] = torch.nan
        with pytest.raises(UserError, match="NaN"):
            run(model)
