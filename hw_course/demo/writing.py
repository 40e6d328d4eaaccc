"""One answer, published as it is written, and then the experts that its tokens went to."""

from dataclasses import dataclass, field

from hw_course.compare.routing import experts_chosen
from hw_course.demo.plans import Usage, usage_of
from hw_course.demo.worker import REFRESH_SECONDS
from hw_course.demo.workshop import Workshop
from hw_course.harness.in_child import draft, stage, tick
from hw_course.harness.timing import Clock
from hw_llm_decode.generate import LanguageModel

PICTURED_TOKENS = 64


@dataclass(frozen=True)
class Routes:
    experts: int  # to choose from, in each layer
    tokens: list[str]
    chosen: dict[str, list[list[int]]]  # by scope, [tokens, top_k]


@dataclass
class Answer:
    text: str = ""
    arrivals: list[float] = field(default_factory=list)  # of each token, in seconds since the prompt was given
    is_cut_off: bool = False
    usage: Usage | None = None
    routes: Routes | None = None

    @property
    def first_token_seconds(self) -> float | None:
        return self.arrivals[0] if self.arrivals else None

    @property
    def tokens_per_s(self) -> float | None:
        """The first token waits for the whole prompt to be read, and so is left out."""
        steps = len(self.arrivals) - 1
        return steps / (self.arrivals[-1] - self.arrivals[0]) if steps > 0 else None


def generate(workshop: Workshop, name: str, plan: str, prompt: str, limit: int, raw: bool = False) -> Answer:
    with workshop.model(LanguageModel, name, plan) as model:
        return write_answer(model, prompt, limit, raw)


def write_answer(model: LanguageModel, prompt: str, limit: int, raw: bool) -> Answer:
    if model.weights.device.type == "cuda":
        stage("Warming up")
        model.generate([prompt], max_new_tokens=3, raw=raw, watch=tick)
        model.plan.calls.clear()

    stage("Generating")
    answer, given, written = Answer(), model.encode(prompt, raw), list[int]()
    clock, published = Clock(), 0.0
    with model.begin([given]) as session:
        for step in session.stream(limit, model.stops, tick, refuse_nan=True):
            now = clock.ms_so_far() / 1e3
            written.append(step[0])
            answer.arrivals.append(now)
            if now - published > REFRESH_SECONDS:  # a GPU writes tokens faster than they could be sent
                answer.text, published = model.decode(written).rstrip("\ufffd"), now  # without a half character
                draft(answer)
        answer.is_cut_off = bool(session.lengths)  # a sequence that reaches its end token gives up its seat

    answer.text, answer.usage = model.decode(written), usage_of(model)
    draft(answer)
    stage("Following the tokens to their experts")
    answer.routes = routes_of(model, given, written[:PICTURED_TOKENS])
    return answer


def routes_of(model: LanguageModel, given: list[int], written: list[int]) -> Routes | None:
    """Where the written tokens went, each as the model read it back. A dense model has no routes."""
    experts = model.decoder.config.experts
    if experts is None or not written:
        return None
    chosen = experts_chosen(model, given + written)
    tokens = [model.decode([token]) for token in written]
    return Routes(experts.routed, tokens, {scope: ids[len(given) :].tolist() for scope, ids in chosen.items()})
