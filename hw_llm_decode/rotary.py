"""RoPE's angles. Pair i rotates by position × frequency[i]. Long-context models reduce the lowest frequencies."""

import math
from typing import Any

import torch
from torch import Tensor

from hw_kernels.errors import UserError


class Rotary:
    def __init__(self, rope: dict[str, Any], width: int, device: torch.device) -> None:
        if width % 2:
            raise UserError(f"RoPE rotates pairs, but config.json gives it a head_dim or qk_rope_head_dim of {width}")
        frequencies = 1 / rope["rope_theta"] ** (torch.arange(0, width, 2) / width)
        self.magnitude = 1.0
        match rope["rope_type"]:
            case "default":
                slowed = torch.zeros(())
            case "linear":
                slowed = torch.ones(())
            case "llama3":
                turns = rope["original_max_position_embeddings"] * frequencies / math.tau
                slowed = (rope["high_freq_factor"] - turns) / (rope["high_freq_factor"] - rope["low_freq_factor"])
            case "yarn":
                slowed, self.magnitude = yarn_ramp(rope, width), yarn_magnitude(rope)
            case other:
                raise UserError(f"a model with rope_type = {other} is not supported")
        factor = 1 if rope["rope_type"] == "default" else rope["factor"]
        self.frequencies = frequencies.lerp(frequencies / factor, slowed.clamp(0, 1)).to(device)

    def __call__(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """positions [...] -> fp32 cos and sin [..., pairs]"""
        angles = positions[..., None] * self.frequencies
        if self.magnitude == 1:
            return angles.cos(), angles.sin()
        return angles.cos() * self.magnitude, angles.sin() * self.magnitude


def yarn_ramp(rope: dict[str, Any], width: int) -> Tensor:
    """0 for pairs that rotate many times within the trained context, rising to 1 for pairs that rotate only once."""

    def pair_that_turns(times: float) -> float:
        wavelength = rope["original_max_position_embeddings"] / times
        return width / 2 * math.log(wavelength / math.tau, rope["rope_theta"])

    low, high = pair_that_turns(rope.get("beta_fast") or 32), pair_that_turns(rope.get("beta_slow") or 1)
    if rope.get("truncate", True):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, width - 1)
    return (torch.arange(width // 2) - low) / (high - low or 0.001)


def yarn_magnitude(rope: dict[str, Any]) -> float:
    """The factor on cos and sin. DeepSeek's factor is 1, because it sharpens attention with the softmax scale."""
    if "attention_factor" in rope:
        return float(rope["attention_factor"])
    if rope.get("mscale") and rope.get("mscale_all_dim"):
        return yarn_mscale(rope["factor"], rope["mscale"]) / yarn_mscale(rope["factor"], rope["mscale_all_dim"])
    return yarn_mscale(rope["factor"], 1)


def yarn_mscale(factor: float, mscale: float) -> float:
    return 0.1 * mscale * math.log(max(factor, 1)) + 1
