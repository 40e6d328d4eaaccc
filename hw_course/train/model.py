"""The decoder as something to train: its weights need gradients, and an optimiser moves them."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from hw_kernels.autograd import TrainingPlan
from hw_kernels.errors import UnavailableError, UsageError
from hw_kernels.guard import protected
from hw_kernels.plan import Plan
from hw_llm_decode.config import Grouped, read_config
from hw_llm_decode.loading import Model, free_memory, sketch
from hw_llm_decode.model import Decoder
from hw_llm_decode.tensor_names import FAMILIES
from hw_llm_decode.weights import Weights

TINY = {
    "model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 256, "hidden_size": 64,
    "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1,
    "max_position_embeddings": 512, "bos_token_id": None, "eos_token_id": None,
}  # fmt: skip


def write_tiny(folder: Path) -> None:
    """The files of a model that is small enough for the interpreter. Each byte of a text is one token."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    vocabulary = {byte: index for index, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges=[]))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(TINY))


class TrainedModel(Model, nn.Module):
    """It is a `Module` so that `DistributedDataParallel` can find its weights."""

    def __init__(self, weights: Weights, plan: Plan) -> None:
        nn.Module.__init__(self)
        super().__init__(weights, plan)
        self.decoder = Decoder(read_config(weights.checkpoint.config), weights, plan)
        self.scopes, self.trained = self.decoder.scopes, nn.ParameterList(weights.made.values())

    def forward(self, windows: Tensor) -> Tensor:
        """windows [batch, length + 1] -> the loss. Each token is the target of the token before it."""
        return self.decoder.loss(windows[:, :-1], windows[:, 1:].contiguous())

    def gradients(self, loss: Tensor) -> tuple[Tensor, list[Any]]:
        """Go backward, and take each gradient away from its weight. Return the loss's value and those gradients."""
        loss.backward()  # DistributedDataParallel averages the gradients of all processes meanwhile
        gradients = [weight.grad for weight in self.trained]
        self.zero_grad()
        return loss.detach(), gradients

    @cached_property
    def state(self) -> dict[str, Tensor]:
        """What the optimiser keeps for each weight: an fp32 copy, in which small steps are not lost, and m and v."""
        exact = {key: x.detach().flatten().to(torch.float32, copy=True) for key, x in self.weights.made.items()}
        return exact | {f"{key} {mean}": torch.zeros_like(x) for key, x in exact.items() for mean in "mv"}

    @torch.no_grad()
    def update(self, gradients: list[Tensor], step: int, lr: float) -> None:
        for (key, weight), gradient in zip(self.weights.made.items(), gradients, strict=True):
            keys = key, f"{key} m", f"{key} v"
            exact, m, v = (self.state[each] for each in keys)
            self.state.update(zip(keys, self.decoder.ops.adamw(exact, gradient.flatten(), m, v, step, lr), strict=True))
            weight.copy_(self.state[key].view_as(weight))

    @torch.no_grad()
    def restore(self, state: dict[str, Tensor]) -> None:
        for key, x in self.state.items():
            x.copy_(state[key])
        for key, weight in self.weights.made.items():
            weight.copy_(self.state[key].view_as(weight))

    def published(self) -> dict[str, Tensor]:
        """The weights under a checkpoint's names. A packed weight's key joins the names of its pieces with +."""
        shape, tensors = cast(Grouped, self.decoder.config.attention), dict[str, Tensor]()
        for key, weight in self.weights.made.items():
            first, *others = key.split("+")
            layer = first.rsplit(".", 3)[0]
            shares = [shape.heads, shape.kv_heads, shape.kv_heads] if len(others) == 2 else [1] * (1 + len(others))
            pieces = weight.detach().split([len(weight) // sum(shares) * share for share in shares])
            tensors.update(zip([first, *(f"{layer}.{name}" for name in others)], pieces, strict=True))
        return {name: x.to("cpu", copy=True) for name, x in tensors.items()}


def trainable(weights: Weights, kernels: str) -> TrainedModel:
    """Read the weights, and build the decoder on them. Refuse any other kind of model before its weights are read."""
    if (family := weights.checkpoint.config.get("model_type")) != "llama":
        kind = "a speech model" if family in ("whisper", "glmasr") else f"of the family '{family}'"
        kind = "a mixture of experts" if family in FAMILIES else kind
        raise UsageError(f"{weights.checkpoint.name} is {kind}, and cannot be trained here; try smollm2 or tiny")
    if weights.dtype == torch.float16:
        raise UsageError("small gradients would round to zero in fp16; train with --dtype bf16 or --dtype fp32")
    plan = TrainingPlan(kernels)
    outline = sketch(TrainedModel, weights, plan)
    plan.check(outline.tables)
    needed = sum(2 * x.nbytes + 12 * x.numel() for x in outline.trained)  # a weight, its gradient and its `state`
    if needed > (free := free_memory(weights.device)):
        raise UnavailableError(
            f"training {weights.checkpoint.name} needs at least {needed / 1e9:.1f} GB of memory, "
            f"and {free / 1e9:.1f} GB is free; try a smaller model"
        )
    Decoder(read_config(weights.checkpoint.config), weights, plan)  # this reads every weight into `weights.made`
    weights.made.update({key: protected(nn.Parameter(x)) for key, x in weights.made.items()})
    return TrainedModel(weights, plan)
