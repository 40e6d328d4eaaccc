"""Measure what top-p adds to a decode step on a GPU: `python scripts/record_sampling.py results/h100 [MODEL...]`."""

from functools import partial

from hw_course.harness.timing import REPEATS, time_in_turn
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.sampling import GREEDY, Sampling
from hw_llm_decode.session import Session
from record_serving import record_each_model

PROMPT, STEPS = [*range(256)] * 2, 64
SAMPLINGS = {"greedy": GREEDY, "top_p": Sampling(temperature=0.8, top_p=0.9)}


def decode(session: Session) -> None:
    """Every run starts at the end of the prompt, so every run reads a cache of the same length."""
    for _ in range(STEPS):
        session.step()
    session.rewind(0, STEPS)


def step_times(model: LanguageModel) -> dict[str, float]:
    runs = {name: partial(decode, model.begin([PROMPT], sampling)) for name, sampling in SAMPLINGS.items()}
    for run in runs.values():  # compiles kernels and records graphs
        run()
    timings = time_in_turn(runs, model.weights.device, REPEATS)
    return {f"{name}_step_ms": round(timing.ms / STEPS, 4) for name, timing in timings.items()}


if __name__ == "__main__":
    record_each_model("sampling", step_times)
