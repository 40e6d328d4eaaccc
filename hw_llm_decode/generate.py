"""Text in, text out.

>>> model = load_language_model("smollm2", kernels="torch")
>>> model.generate(["Name a colour."], max_new_tokens=8)[0].text
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import Tensor

from hw_kernels.errors import UserError
from hw_kernels.plan import Plan
from hw_llm_decode.config import read_config, stop_tokens
from hw_llm_decode.loading import Model, load, open_weights
from hw_llm_decode.model import Decoder
from hw_llm_decode.sampling import GREEDY, Sampling
from hw_llm_decode.session import Session, Watch
from hw_llm_decode.variant import AS_PUBLISHED, Variant
from hw_llm_decode.weights import Weights

DEFAULT_MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"


@dataclass(frozen=True)
class Completion:
    prompt: str
    text: str
    token_ids: list[int]  # those generated, without the end token


class LanguageModel(Model):
    def __init__(self, weights: Weights, plan: Plan, variant: Variant = AS_PUBLISHED) -> None:
        super().__init__(weights, plan)
        self.checkpoint = weights.checkpoint
        self.decoder = Decoder(read_config(self.checkpoint.config), weights, plan, variant)
        self.scopes = self.decoder.scopes
        self.stops = stop_tokens(self.checkpoint.generation, self.checkpoint.config)
        self._sessions: dict[tuple[int, Sampling], Session] = {}

    def rebuilt(self, plan: Plan) -> Self:
        return type(self)(self.weights, plan, self.decoder.variant)

    def generate(
        self,
        prompts: Sequence[str],
        max_new_tokens: int = 128,
        sampling: Sampling = GREEDY,
        raw: bool = False,
        watch: Watch | None = None,
    ) -> list[Completion]:
        """Answer the prompts as one batch. With `raw` they skip the chat template, and are simply continued."""
        session = self.begin([self.encode(prompt, raw) for prompt in prompts], sampling)
        answers = session.collect(session.stream(max_new_tokens, self.stops, watch))
        return [Completion(prompt, self.decode(ids), ids) for prompt, ids in zip(prompts, answers, strict=True)]

    def stream(
        self, prompt: str, max_new_tokens: int = 128, sampling: Sampling = GREEDY, raw: bool = False
    ) -> Iterator[str]:
        """One answer, a piece for each token. A character that spans tokens is held back until it is whole."""
        from tokenizers.decoders import DecodeStream

        pieces, tokenizer = DecodeStream(skip_special_tokens=True), self.checkpoint.tokenizer.backend_tokenizer
        for step in self.begin([self.encode(prompt, raw)], sampling).stream(max_new_tokens, self.stops):
            yield pieces.step(tokenizer, step[0]) or ""

    def begin(self, prompts: Sequence[Sequence[int]], sampling: Sampling = GREEDY) -> Session:
        """Read prompts of token ids. The session that comes back has chosen each one's first token."""
        ids = self._padded(prompts)
        session = self.session(len(prompts), sampling)
        session.prefill(self.decoder.embed(ids), [len(prompt) for prompt in prompts])
        return session

    def score(self, ids: Sequence[int]) -> Tensor:
        """The logits after every token of one text, [tokens, vocabulary]."""
        tokens, cache = self._padded([ids]), self.decoder.new_cache(1)
        cache.grow(len(ids))
        cache.allot({0: len(ids)})
        positions = torch.arange(len(ids), device=tokens.device)[None]
        return self.decoder.logits(self.decoder(self.decoder.embed(tokens), positions, cache))[0]

    def session(self, batch: int, sampling: Sampling = GREEDY) -> Session:
        """The last session is kept, with its cache and its graph, for as long as it fits what is asked."""
        if (batch, sampling) not in self._sessions:
            choose = sampling.chooser(self.decoder.ops.argmax, self.decoder.context, self.weights.device)
            self._sessions = {(batch, sampling): Session(self, self.decoder, batch, choose)}
        return self._sessions[batch, sampling]

    def encode(self, prompt: str, raw: bool = False) -> list[int]:
        if re.search("[\ud800-\udfff]", prompt):  # how Python keeps the bytes that it could not decode
            raise UserError("a prompt is not valid UTF-8")
        tokenizer = self.checkpoint.tokenizer
        if raw:
            return list(tokenizer.encode(prompt, verbose=False))
        if not tokenizer.chat_template:
            raise UserError(f"{self.checkpoint.name} has no chat template; use --raw to continue the prompt as it is")
        chat = [{"role": "user", "content": prompt}]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        return list(tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.checkpoint.tokenizer.backend_tokenizer.decode(ids, skip_special_tokens=True))

    def _padded(self, prompts: Sequence[Sequence[int]]) -> Tensor:
        if not prompts or not all(prompts):
            raise UserError("a prompt is empty, so there is nothing to continue")
        longest, config = max(map(len, prompts)), self.decoder.config
        if longest >= config.context:
            raise UserError(f"a prompt of {longest} tokens leaves no room in the model's context of {config.context}")
        if not all(min(prompt) >= 0 and max(prompt) < config.vocabulary for prompt in prompts):
            raise UserError(f"a prompt has a token outside the model's vocabulary of {config.vocabulary}")
        return torch.tensor(
            [[*prompt, *[0] * (longest - len(prompt))] for prompt in prompts], device=self.weights.device
        )


def load_language_model(
    model: str = DEFAULT_MODEL,
    kernels: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    random_weights: bool = False,
    weights: str | None = None,
    variant: Variant = AS_PUBLISHED,
) -> LanguageModel:
    """`model` is a hub id, a folder or a short name; `kernels` is a plan; `weights` is "fp8" or "full"."""
    opened = open_weights(model, device, dtype, random_weights, weights)
    return load(partial(LanguageModel, variant=variant), opened, kernels)
