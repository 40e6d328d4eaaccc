"""Read a checkpoint's settings as transformers reads them. A setting that changes the result is obeyed, or named.

A setting that would change a layer's mathematics is refused. A setting that would only change how the next token is
chosen gets a warning, and the model runs without it.
"""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from hw_kernels.errors import UserError, warn

Settings = dict[str, Any]

# transformers takes these from config.json, or cannot work without them, when generation_config.json lacks them.
ALSO_IN_CONFIG = ("eos_token_id", "decoder_start_token_id", "forced_decoder_ids")

# The generation settings that are obeyed, or that cannot change the tokens.
NEED_NO_WARNING = {
    *ALSO_IN_CONFIG, "bos_token_id", "pad_token_id", "transformers_version", "use_cache", "cache_implementation",
    "cache_config", "max_cache_len", "compile_config", "disable_compile", "prefill_chunk_size", "output_attentions",
    "output_hidden_states", "output_scores", "output_logits", "return_dict_in_generate", "renormalize_logits",
}  # fmt: skip
WHISPER_NEEDS_NO_WARNING = {
    "language", "task", "lang_to_id", "task_to_id", "is_multilingual", "suppress_tokens", "begin_suppress_tokens",
    "return_timestamps", "no_timestamps_token_id", "max_initial_timestamp_index", "prev_sot_token_id",
    "alignment_heads",
}  # fmt: skip
# The value at which each setting has no effect. Older files list all of these.
NEUTRAL = {
    **dict.fromkeys(("min_length", "min_new_tokens", "no_repeat_ngram_size", "encoder_no_repeat_ngram_size"), 0),
    **dict.fromkeys(("diversity_penalty", "epsilon_cutoff", "eta_cutoff"), 0),
    **dict.fromkeys(("num_beams", "num_beam_groups", "num_return_sequences", "length_penalty", "guidance_scale"), 1),
    **dict.fromkeys(("temperature", "top_p", "typical_p", "repetition_penalty", "encoder_repetition_penalty"), 1),
    "top_k": 50,
}

# transformers' config classes check a setting's type, but seldom its value. These settings must be positive numbers.
POSITIVE = re.compile(
    r"(vocab|hidden|.*intermediate)_size|.*(head|ffn)_dim|.*(hidden|coder)_layers|.*(attention|value)_heads"
    r"|.*_lora_rank|.*_positions|.*max_position_embeddings|d_model|num_mel_bins|n_routed_experts|num_local_experts"
    r"|num_experts_per_tok|rope_theta|.*factor|logits_scaling"
)


def completed(config: Settings) -> Settings:
    """The contents of config.json, with defaults filled in and old spellings replaced by the family's config class."""
    from transformers import CONFIG_MAPPING

    if not isinstance(family := config.get("model_type"), str) or family not in CONFIG_MAPPING:
        return config  # whoever builds the model refuses it, and lists the families that are supported
    kind = CONFIG_MAPPING[family]
    try:
        config = kind.from_dict(tidied(deepcopy(config), kind)).to_dict()
    except Exception as error:  # a config class has no error type of its own
        sizes = [key for key in ("hidden_size", "num_attention_heads") if hasattr(kind, key)]
        absent = [f"'{key}'" for key in sizes if key not in config]
        cause = f" (it has no {' or '.join(absent)}, so a default was used)" if absent else ""
        raise UserError(f"config.json is not valid{cause}: {' '.join(str(error).split())}") from error
    if problem := next(impossible_values(given(config)), None):
        raise UserError(f"config.json is not valid: {problem}")
    return config


def tidied(config: Settings, kind: type) -> Settings:
    """Change what a config class would refuse, although its meaning is clear. The stored dtype does not matter here."""
    floats = {key: float(x) for key, x in config.items() if type(x) is int and type(getattr(kind, key, None)) is float}
    no_shared_experts = {"n_shared_experts": 0} if config.get("n_shared_experts", 0) is None else {}
    return config | floats | no_shared_experts | {"dtype": None, "torch_dtype": None}


def impossible_values(config: Settings) -> Iterator[str]:
    for key, value in config.items():
        if key in ("audio_config", "text_config", "rope_parameters"):
            yield from impossible_values(given(value))
        elif key.startswith(("mscale", "beta_")) and not isinstance(value, int | float):
            yield f"{key} = {value} is not a number"
        elif POSITIVE.fullmatch(key) and not (isinstance(value, int | float) and value > 0):
            yield f"{key} = {value} is not a positive number"


def generation_of(config: Settings, stored: Settings) -> Settings:
    """`stored` is generation_config.json. Without that file, the generation settings are among those of config.json."""
    from transformers import GenerationConfig

    text = config.get("text_config")
    config = (text if isinstance(text, dict) else {}) | given(config)
    keys = ALSO_IN_CONFIG if stored else (*ALSO_IN_CONFIG, *vars(GenerationConfig()))
    return {key: config[key] for key in keys if config.get(key) is not None} | given(stored)


def warn_of_differences(name: str, config: Settings, generation: Settings) -> None:
    if unused := ", ".join(not_obeyed(config, generation)):
        warn(f"these settings of {name} are not used, so transformers may give other text: {unused}")
    if config.get("model_type") == "deepseek_v2" and config["norm_topk_prob"]:
        warn(f"{name} sets norm_topk_prob, which is obeyed as in DeepSeek's own code; transformers ignores it")


def not_obeyed(config: Settings, generation: Settings) -> Iterator[str]:
    """The settings with which transformers would give other tokens."""
    family = config.get("model_type")
    known = NEED_NO_WARNING | (WHISPER_NEEDS_NO_WARNING if family == "whisper" else set())
    context = config.get("max_target_positions") or config.get("max_position_embeddings")
    text = given(config.get("text_config") or config)
    for key in ("sliding_window", "attention_chunk_size"):  # only transformers' cache acts on these
        if isinstance(text.get(key), int) and text[key] < text.get("max_position_embeddings", 0):
            yield f"{key} = {text[key]}"
    for key, value in generation.items():
        is_neutral = value is False or value in ([], NEUTRAL.get(key), context if key == "max_length" else None)
        if not (key in known or key.startswith("_") or is_neutral):
            yield f"{key} = {value}"


def token_ids(settings: Settings, key: str, vocabulary: int) -> list[int]:
    """A setting that holds one token id, a list of them, or none. Ids past the vocabulary can never be chosen."""
    ids = value if isinstance(value := settings.get(key, []), list | tuple) else [value]
    if not all(isinstance(each, int) for each in ids):
        raise UserError(f"the setting {key} = {value} is not a token id or a list of token ids")
    return [each for each in ids if 0 <= each < vocabulary]


def require(settings: Settings, supported: Mapping[str, tuple[Any, ...]]) -> None:
    """Refuse a setting that has any other value than the supported ones."""
    for key, values in supported.items():
        if key in settings and settings[key] not in values:
            raise UserError(f"a model with {key} = {settings[key]} is not supported")


def require_multiple(settings: Settings, whole: str, part: str) -> None:
    if settings[part] < 1 or settings[whole] % settings[part]:
        raise UserError(f"config.json is not valid: {whole} = {settings[whole]} is not a multiple of {part}")


def given(settings: Settings) -> Settings:
    """Leave out the settings that are null, so that one which is needed is reported as missing."""
    return {key: value for key, value in settings.items() if value is not None}
