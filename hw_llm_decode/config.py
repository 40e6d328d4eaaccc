"""One description of a decoder, read from the config.json of any supported model family."""

from dataclasses import dataclass
from typing import Any

from hw_kernels.errors import UserError
from hw_llm_decode.rotary import yarn_mscale
from hw_llm_decode.tensor_names import FAMILIES, TensorNames
from scratch_reference.moe import Routing

# Settings that change a layer's mathematics, and the one value of each that the layers here implement.
ASSUMED = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_interleave": True,
    "moe_layer_freq": 1,
}


@dataclass(frozen=True)
class Grouped:
    """Grouped-query attention."""

    heads: int
    kv_heads: int
    head_width: int
    scale: float


@dataclass(frozen=True)
class Latent:
    """Multi-head latent attention. A query or key head is [nope | rotary]; only the second part is rotated."""

    heads: int
    query_rank: int | None
    latent: int
    nope: int
    rotary: int
    value_width: int
    scale: float


@dataclass(frozen=True)
class Experts:
    routed: int
    hidden: int
    routing: Routing
    first_layer: int  # the layers before this one are dense


@dataclass(frozen=True)
class DecoderConfig:
    vocabulary: int
    width: int
    hidden: int
    layers: int
    context: int
    eps: float
    tied: bool
    rope: dict[str, Any]
    attention: Grouped | Latent
    experts: Experts | None
    names: TensorNames
    # Granite's constants; every other family has 1.
    embedding_scale: float
    residual_scale: float
    logit_scale: float


def read_config(config: dict[str, Any]) -> DecoderConfig:
    family = config.get("model_type")
    if not isinstance(family, str) or family not in FAMILIES:
        raise UserError(
            f"the architecture '{family}' is not a language model that we support; use one of: {', '.join(FAMILIES)}"
        )
    for key, assumed in ASSUMED.items():
        if config.get(key, assumed) != assumed:
            raise UserError(f"a {family} model with {key} = {config[key]} is not supported")
    rope, granite = read_rope(config), config if family == "granitemoe" else {}
    return DecoderConfig(
        vocabulary=config["vocab_size"],
        width=config["hidden_size"],
        hidden=config["intermediate_size"],
        layers=config["num_hidden_layers"],
        context=config["max_position_embeddings"],
        eps=config["rms_norm_eps"],
        tied=config.get("tie_word_embeddings", False),
        rope=rope,
        attention=read_latent(config, rope) if family.startswith("deepseek") else read_grouped(config),
        experts=None if family == "llama" else read_granite_experts(config) if granite else read_experts(config),
        names=FAMILIES[family],
        embedding_scale=float(granite.get("embedding_multiplier", 1)),
        residual_scale=float(granite.get("residual_multiplier", 1)),
        logit_scale=1 / granite.get("logits_scaling", 1),
    )


def read_rope(config: dict[str, Any]) -> dict[str, Any]:
    """Newer config files keep RoPE's settings together. Older files spread them out, and use the key `type`."""
    given = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config.get("rope_theta", 10000.0), "rope_type": given.get("type", "default"), **given}


def read_grouped(config: dict[str, Any]) -> Grouped:
    heads = config["num_attention_heads"]
    head_width = config.get("head_dim") or config["hidden_size"] // heads
    scale = config.get("attention_multiplier", head_width**-0.5)
    return Grouped(heads, config.get("num_key_value_heads") or heads, head_width, float(scale))


def read_latent(config: dict[str, Any], rope: dict[str, Any]) -> Latent:
    nope, rotary = config["qk_nope_head_dim"], config["qk_rope_head_dim"]
    scale = (nope + rotary) ** -0.5
    if rope["rope_type"] == "yarn" and rope.get("mscale_all_dim"):
        scale *= yarn_mscale(rope["factor"], rope["mscale_all_dim"]) ** 2
    heads, query_rank = config["num_attention_heads"], config.get("q_lora_rank")
    return Latent(heads, query_rank, config["kv_lora_rank"], nope, rotary, config["v_head_dim"], scale)


def read_granite_experts(config: dict[str, Any]) -> Experts:
    # A softmax over the chosen logits is a softmax over all of them, normalised again.
    routing = Routing(config["num_experts_per_tok"], normalize=True, scale=float(config.get("residual_multiplier", 1)))
    return Experts(config["num_local_experts"], config["intermediate_size"], routing, first_layer=0)


def read_experts(config: dict[str, Any]) -> Experts:
    v3 = config["model_type"] == "deepseek_v3"
    grouped = v3 or config.get("topk_method") == "group_limited_greedy"
    normalize = bool(config.get("norm_topk_prob", v3))
    routing = Routing(
        top_k=config["num_experts_per_tok"],
        sigmoid=v3,
        groups=config["n_group"] if grouped else 1,
        top_groups=config["topk_group"] if grouped else 1,
        normalize=normalize,
        # V2 normalises or scales, not both.
        scale=1.0 if normalize and not v3 else float(config["routed_scaling_factor"]),
        shared=config.get("n_shared_experts") or 0,
    )
    first_layer = config.get("first_k_dense_replace", 0)
    return Experts(config["n_routed_experts"], config["moe_intermediate_size"], routing, first_layer)


def stop_tokens(*settings: dict[str, Any]) -> frozenset[int]:
    """The tokens that end an answer. They come from the first settings with an `eos_token_id`: one id, or a list."""
    ids: int | list[int] = next((each["eos_token_id"] for each in settings if each.get("eos_token_id") is not None), [])
    return frozenset([ids] if isinstance(ids, int) else ids)
