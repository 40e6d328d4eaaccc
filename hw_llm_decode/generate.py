"""Text in, text out.

>>> model = load_language_model("smollm2", kernels="torch")
>>> model.generate(["Name a colour."], max_new_tokens=8)[0].text
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

from jinja2 import TemplateError
from torch import Tensor

from hw_kernels.errors import UserError
from hw_kernels.plan import Ops, Plan
from hw_llm_decode.config import read_config
from hw_llm_decode.loading import Model, load, open_weights
from hw_llm_decode.model import Decoder
from hw_llm_decode.sampling import GREEDY, Sampling
from hw_llm_decode.session import Session, SpareSession, Watch
from hw_llm_decode.settings import token_ids
from hw_llm_decode.variant import AS_PUBLISHED, Variant
from hw_llm_decode.weights import Weights

DEFAULT_MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"


@dataclass(frozen=True)
class Completion:
    prompt: str
    text: str
    token_ids: list[int]  # the generated tokens, without the end token


class LanguageModel(Model):
    def __init__(self, weights: Weights, plan: Plan, variant: Variant = AS_PUBLISHED) -> None:
        super().__init__(weights, plan)
        self.checkpoint = weights.checkpoint
        self.decoder = Decoder(read_config(self.checkpoint.config), weights, plan, variant)
        self.scopes = self.decoder.scopes
        self.stops = frozenset(token_ids(self.checkpoint.generation, "eos_token_id", len(self.decoder.table)))
        self._spare = SpareSession[Session]()

    @property
    def tables(self) -> Sequence[Ops]:
        return [*self.scopes, self.plan.server_table]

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
        """Answer the prompts as one batch. With `raw`, skip the chat template and simply continue each prompt."""
        with self.begin([self.prompt_ids(prompt, raw) for prompt in prompts], sampling) as session:
            answers = session.collect(session.stream(max_new_tokens, self.stops, watch, refuse_nan=True))
        return [Completion(prompt, self.decode(ids), ids) for prompt, ids in zip(prompts, answers, strict=True)]

    def stream(
        self, prompt: str, max_new_tokens: int = 128, sampling: Sampling = GREEDY, raw: bool = False
    ) -> Iterator[str]:
        """Yield one answer, with one piece of text per token.

        A character that spans tokens is yielded once it is complete.
        """
        with self.begin([self.prompt_ids(prompt, raw)], sampling) as session:
            yield from self.pieces_of(step[0] for step in session.stream(max_new_tokens, self.stops, refuse_nan=True))

    def pieces_of(self, ids: Iterable[int]) -> Iterator[str]:
        from tokenizers.decoders import DecodeStream

        pieces, tokenizer = DecodeStream(skip_special_tokens=True), self.checkpoint.tokenizer.backend_tokenizer
        return (pieces.step(tokenizer, token) or "" for token in ids)

    def begin(self, prompts: Sequence[Sequence[int]], sampling: Sampling = GREEDY) -> Session:
        """Read prompts of token ids in a session of their own, and choose the first token of each answer."""
        if not prompts:
            raise UserError("there is no prompt, so there is nothing to continue")
        self.check_room(max(map(len, prompts)))
        session = self.session(len(prompts), sampling)
        session.extend({session.admit(): prompt for prompt in prompts})
        return session

    def score(self, ids: Sequence[int]) -> Tensor:
        """The logits after every token of one text, [tokens, vocabulary]."""
        session = self._new_session(1, GREEDY)  # scoring records no graph, so it does not use the spare session
        return session.score({session.admit(): ids})

    def session(self, batch: int, sampling: Sampling = GREEDY) -> Session:
        """An empty session with `batch` seats. Close it, or use `with`, so the next session can reuse its graphs."""
        return self._spare.take((batch, sampling), partial(self._new_session, batch, sampling))

    def check_room(self, prompt_tokens: int) -> None:
        if prompt_tokens >= (context := self.decoder.context):
            raise UserError(f"a prompt of {prompt_tokens} tokens leaves no room in the model's context of {context}")

    def prompt_ids(self, prompt: str, raw: bool = False) -> list[int]:
        """Like `encode`, but a text that is far too long for the context is refused before all of it is tokenised."""
        context = self.decoder.context
        characters = 8 * context
        while 2 * characters < len(prompt):
            if len(self.encode(prompt[:characters], raw=True)) > context:
                raise UserError(f"a prompt of {len(prompt):,} characters does not fit the model's context of {context}")
            characters *= 2
        return self.encode(prompt, raw)

    def encode(self, prompt: str, raw: bool = False) -> list[int]:
        if re.search("[\ud800-\udfff]", prompt):  # how Python keeps the bytes that it could not decode
            raise UserError("a prompt is not valid UTF-8")
        tokenizer = self.checkpoint.tokenizer
        if raw:
            return list(tokenizer.encode(prompt, verbose=False))
        if not tokenizer.chat_template:
            raise UserError(f"{self.checkpoint.name} has no chat template; use --raw to continue the prompt as it is")
        chat = [{"role": "user", "content": prompt}]
        try:
            text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        except TemplateError as error:
            raise UserError(f"the chat template of {self.checkpoint.name} fails ({error}); try --raw") from error
        return list(tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.checkpoint.tokenizer.backend_tokenizer.decode(ids, skip_special_tokens=True))

    def _new_session(self, batch: int, sampling: Sampling) -> Session:
        choose = sampling.chooser(self.decoder.ops, self.decoder.context, self.weights.device)
        return Session(self, self.decoder, batch, choose)


def load_language_model(
    model: str = DEFAULT_MODEL,
    kernels: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    random_weights: bool = False,
    weights: str | None = None,
    variant: Variant = AS_PUBLISHED,
) -> LanguageModel:
    """`model` is a hub id, a folder or a short name; `kernels` is a plan; `weights` is "fp8", "int4" or "full"."""
    opened = open_weights(model, device, dtype, random_weights, weights)
    return load(partial(LanguageModel, variant=variant), opened, kernels)
