"""The models that have a short name, with the shapes from their config.json files.

`--random-weights` builds any of these with no download.
"""

from typing import Any, NamedTuple


class Published(NamedTuple):
    hub_id: str | None
    config: dict[str, Any]
    generation: dict[str, Any]


def whisper(size: str, width: int, layers: int, decoder_layers: int | None = None) -> Published:
    v3 = size.startswith("large-v3")  # v3 has more mel bins, and one more language before the task tokens
    config = {
        "model_type": "whisper", "vocab_size": 51866 if v3 else 51865, "num_mel_bins": 128 if v3 else 80,
        "d_model": width,
        "encoder_layers": layers, "encoder_attention_heads": width // 64, "encoder_ffn_dim": 4 * width,
        "decoder_layers": decoder_layers or layers, "decoder_attention_heads": width // 64,
        "decoder_ffn_dim": 4 * width, "max_source_positions": 1500, "max_target_positions": 448,
        "decoder_start_token_id": 50258,
    }  # fmt: skip
    generation = {
        "lang_to_id": {"<|en|>": 50259}, "task_to_id": {"transcribe": 50360 if v3 else 50359},
        "no_timestamps_token_id": 50364 if v3 else 50363,
    }  # fmt: skip
    return Published(f"openai/whisper-{size}", config, generation)


def plain_rope(theta: float) -> dict[str, Any]:
    return {"rope_type": "default", "rope_theta": theta}


def yarn(mscale: float) -> dict[str, Any]:
    return {
        "rope_type": "yarn", "rope_theta": 10000.0, "factor": 40.0, "original_max_position_embeddings": 4096,
        "beta_fast": 32.0, "beta_slow": 1.0, "mscale": mscale, "mscale_all_dim": mscale,
    }  # fmt: skip


# fmt: off
GLM_ASR: dict[str, Any] = {
    "model_type": "glmasr", "tie_word_embeddings": True,
    "audio_config": {
        "num_mel_bins": 128, "hidden_size": 1280, "intermediate_size": 5120, "num_hidden_layers": 32,
        "num_attention_heads": 20, "rope_parameters": plain_rope(1e4) | {"partial_rotary_factor": 0.5},
    },
    "text_config": {
        "model_type": "llama", "vocab_size": 59264, "hidden_size": 2048, "intermediate_size": 6144,
        "num_hidden_layers": 28, "num_attention_heads": 16, "num_key_value_heads": 4, "rms_norm_eps": 1e-5,
        "max_position_embeddings": 8192, "rope_parameters": plain_rope(1e4),
    },
}
SMOLLM2 = {
    "model_type": "llama", "vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30,
    "num_attention_heads": 9, "num_key_value_heads": 3, "rms_norm_eps": 1e-5, "rope_parameters": plain_rope(1e5),
    "max_position_embeddings": 8192, "tie_word_embeddings": True,
}
GRANITE = {
    "model_type": "granitemoe", "vocab_size": 49155, "hidden_size": 1024, "intermediate_size": 512,
    "num_hidden_layers": 24, "num_attention_heads": 16, "num_key_value_heads": 8, "rms_norm_eps": 1e-6,
    "num_local_experts": 32, "num_experts_per_tok": 8, "rope_parameters": plain_rope(1.5e6),
    "attention_multiplier": 0.015625, "residual_multiplier": 0.22, "embedding_multiplier": 12.0, "logits_scaling": 6.0,
    "max_position_embeddings": 131072, "tie_word_embeddings": True,
}
V2_LITE = {
    "model_type": "deepseek_v2", "vocab_size": 102400, "hidden_size": 2048, "intermediate_size": 10944,
    "num_hidden_layers": 27, "num_attention_heads": 16, "num_key_value_heads": 16, "rms_norm_eps": 1e-6,
    "q_lora_rank": None, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
    "first_k_dense_replace": 1, "moe_intermediate_size": 1408, "n_routed_experts": 64, "n_shared_experts": 2,
    "num_experts_per_tok": 6, "n_group": 1, "topk_group": 1, "topk_method": "greedy", "norm_topk_prob": False,
    "routed_scaling_factor": 1.0, "rope_parameters": yarn(0.707), "max_position_embeddings": 163840,
}
MOONLIGHT = V2_LITE | {
    "model_type": "deepseek_v3", "vocab_size": 163840, "intermediate_size": 11264, "rms_norm_eps": 1e-5,
    "topk_method": "noaux_tc", "norm_topk_prob": True, "routed_scaling_factor": 2.446,
    "rope_parameters": plain_rope(5e4), "max_position_embeddings": 8192,
}
V3 = V2_LITE | {
    "model_type": "deepseek_v3", "vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432,
    "num_hidden_layers": 61, "num_attention_heads": 128, "num_key_value_heads": 128, "q_lora_rank": 1536,
    "first_k_dense_replace": 3, "moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1,
    "num_experts_per_tok": 8, "n_group": 8, "topk_group": 4, "topk_method": "noaux_tc", "norm_topk_prob": True,
    "routed_scaling_factor": 2.5, "rope_parameters": yarn(1.0),
}
# DeepSeek-V2-Lite's design at a size that the interpreter can run. It has no trained weights.
SMALL_MLA_MOE = V2_LITE | {
    "vocab_size": 500, "hidden_size": 96, "intermediate_size": 160, "num_hidden_layers": 3, "num_attention_heads": 4,
    "num_key_value_heads": 4, "kv_lora_rank": 48, "qk_nope_head_dim": 24, "qk_rope_head_dim": 16, "v_head_dim": 24,
    "moe_intermediate_size": 40, "n_routed_experts": 6, "n_shared_experts": 1, "num_experts_per_tok": 2,
}
# fmt: on

PUBLISHED = {
    "whisper-tiny": whisper("tiny", 384, 4),
    "whisper-base": whisper("base", 512, 6),
    "whisper-small": whisper("small", 768, 12),
    "whisper-medium": whisper("medium", 1024, 24),
    "whisper-large-v3": whisper("large-v3", 1280, 32),
    "whisper-large-v3-turbo": whisper("large-v3-turbo", 1280, 32, 4),
    "glm-asr-nano": Published("zai-org/GLM-ASR-Nano-2512", GLM_ASR, {"eos_token_id": [59246, 59253, 59255]}),
    "smollm2": Published("HuggingFaceTB/SmolLM2-135M-Instruct", SMOLLM2, {}),
    "granite": Published("ibm-granite/granite-3.1-1b-a400m-instruct", GRANITE, {}),
    "deepseek-v2-lite": Published("deepseek-ai/DeepSeek-V2-Lite-Chat", V2_LITE, {}),
    "moonlight": Published("moonshotai/Moonlight-16B-A3B-Instruct", MOONLIGHT, {}),
    "deepseek-v3": Published("deepseek-ai/DeepSeek-V3", V3, {}),
    "small-mla-moe": Published(hub_id=None, config=SMALL_MLA_MOE, generation={}),
}


def published(name: str) -> Published | None:
    """The entry for a short name or a hub id. A base model has the shapes of its chat version."""
    for short, entry in PUBLISHED.items():
        hub_id = (entry.hub_id or short).lower()
        if name.lower() in (short, hub_id, hub_id.removesuffix("-chat").removesuffix("-instruct")):
            return entry
    return None
