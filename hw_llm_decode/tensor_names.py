"""The tensor names in each family's checkpoints. A layer's names have the prefix `layer`, with its number filled in."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TensorNames:
    """The defaults are Llama's names. For the parts that Llama lacks, the defaults are DeepSeek's names."""

    embedding: str = "model.embed_tokens.weight"
    layer: str = "model.layers.{}"
    final_norm: str = "model.norm.weight"
    head: str = "lm_head.weight"

    attention_norm: str = "input_layernorm.weight"
    query: str = "self_attn.q_proj.weight"
    key: str = "self_attn.k_proj.weight"
    value: str = "self_attn.v_proj.weight"
    output: str = "self_attn.o_proj.weight"

    # Latent attention
    query_down: str = "self_attn.q_a_proj.weight"
    query_norm: str = "self_attn.q_a_layernorm.weight"
    query_up: str = "self_attn.q_b_proj.weight"
    kv_down: str = "self_attn.kv_a_proj_with_mqa.weight"
    latent_norm: str = "self_attn.kv_a_layernorm.weight"
    kv_up: str = "self_attn.kv_b_proj.weight"

    # The feed-forward layer. `part` is `gate`, `up` or `down`.
    mlp_norm: str = "post_attention_layernorm.weight"
    dense: str = "mlp.{part}.weight"
    gate: str = "gate_proj"
    up: str = "up_proj"
    down: str = "down_proj"

    # A mixture of experts
    router: str = "mlp.gate.weight"
    router_bias: str = "mlp.gate.e_score_correction_bias"
    expert: str = "mlp.experts.{number}.{part}.weight"
    shared_experts: str = "mlp.shared_experts.{part}.weight"
    # If set, this replaces the two names above. One tensor holds all gates and ups, and the other holds all downs.
    stacked_experts: tuple[str, str] | None = None


FAMILIES = {
    "llama": TensorNames(),
    "granitemoe": TensorNames(
        router="block_sparse_moe.router.layer.weight",
        stacked_experts=("block_sparse_moe.input_linear.weight", "block_sparse_moe.output_linear.weight"),
    ),
    "deepseek_v2": TensorNames(),
    "deepseek_v3": TensorNames(),
}
