"""One description of a decoder, read from the config.json of any supported model family."""

from dataclasses import dataclass
from typing import Any

from hw_kernels.errors import UserError
from hw_llm_decode.rotary import yarn_mscale
from hw_llm_decode.settings import given, require, require_multiple
from hw_llm_decode.tensor_names import FAMILIES, TensorNames
from scratch_reference.moe import Routing

# Settings that change a layer's mathematics, and the values of each that the layers here implement.
SUPPORTED = {
    "hidden_act": ("silu", "swish"),
    "topk_method": ("greedy", "group_limited_greedy", "noaux_tc"),
    "moe_layer_freq": (1,),
    "partial_rotary_factor": (None, 1),
    "rope_interleave": (True,),
    "is_causal": (True,),
    "per_layer_config": (None,),
    "truncate": (True, False),
    **dict.fromkeys(("attention_bias", "mlp_bias", "is_encoder_decoder"), (False,)),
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

    def __post_init__(self) -> None:
        top_k, groups, top_groups = self.routing.top_k, self.routing.groups, self.routing.top_groups
        if not (top_groups <= groups and top_k <= self.routed // groups * top_groups and self.routing.shared >= 0):
            raise UserError("config.json has an impossible num_experts_per_tok, topk_group or n_shared_experts")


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
    """`config` has the keys of transformers' config classes, as `settings.completed` gives them."""
    family = config.get("model_type")
    if not isinstance(family, str) or family not in FAMILIES:
        raise UserError(
            f"the architecture '{family}' is not a language model that we support; use one of: {', '.join(FAMILIES)}"
        )
    require(config | config["rope_parameters"], SUPPORTED)
    config, rope = given(config), given(config["rope_parameters"])
    if "original_max_position_embeddings" in config:  # transformers prefers this copy to the one among RoPE's settings
        rope["original_max_position_embeddings"] = config["original_max_position_embeddings"]
    granite = config if family == "granitemoe" else {}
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


def read_grouped(config: dict[str, Any]) -> Grouped:
    require_multiple(config, "num_attention_heads", "num_key_value_heads")
    heads = config["num_attention_heads"]
    head_width = config.get("head_dim") or config["hidden_size"] // heads
    scale = config["attention_multiplier"] if config["model_type"] == "granitemoe" else head_width**-0.5
    return Grouped(heads, config["num_key_value_heads"], head_width, float(scale))


def read_latent(config: dict[str, Any], rope: dict[str, Any]) -> Latent:
    nope, rotary = config["qk_nope_head_dim"], config["qk_rope_head_dim"]
    scale = (nope + rotary) ** -0.5
    if rope["rope_type"] != "default" and rope.get("mscale_all_dim"):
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
    if grouped:
        require_multiple(config, "n_routed_experts", "n_group")
    normalize = bool(config.get("norm_topk_prob"))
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
