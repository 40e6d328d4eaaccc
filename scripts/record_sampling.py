"""Measure what top-p adds to a decode step on a GPU: `python scripts/record_sampling.py results/h100 [MODEL...]`."""

import sys
from functools import partial
from pathlib import Path

from hw_course.harness.machine import describe_machine
from hw_course.harness.timing import REPEATS, time_in_turn
from hw_llm_decode.generate import LanguageModel, load_language_model
from hw_llm_decode.sampling import GREEDY, Sampling
from hw_llm_decode.session import Session
from record_track import save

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
    folder, *names = sys.argv[1:]
    for name in names or ("granite", "deepseek-v2-lite"):
        model = load_language_model(name, "tuned", "cuda", random_weights=True)
        machine = describe_machine(model.weights.device, model.weights.dtype)
        save(Path(folder, f"sampling-{name}.json"), {"machine": machine, **step_times(model)})
