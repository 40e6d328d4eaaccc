"""Measure the time to the first token on a GPU: `python scripts/record_serving.py results/h100 [MODEL...]`."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

from hw_course.harness.machine import describe_machine
from hw_course.harness.timing import Timing, time_runs
from hw_llm_decode.generate import LanguageModel, load_language_model
from hw_llm_decode.serving.server import Server
from record_track import save

# Each side of every length at which the code changes its path, and some lengths between them.
SHORT = 16, 17, 32, 33, 64, 65, 128, 129, 192, 193, 256, 257, 512, 513, 600, 1024, 1025
LENGTHS = *SHORT, 2048, *(2048 + n for n in (1, 33, 65, 129, 257, 513)), 3000, 4096
PREFIX, QUESTIONS, REPEATS = 2048, (8, 16, 32, 128), 15  # a question is the tokens after the shared prefix
RANDOM = Random(0)


def tokens(count: int) -> list[int]:
    return RANDOM.choices(range(40_000), k=count)


def median_ms(model: LanguageModel, first_token: Callable[[list[int]], object], prefix: list[int], new: int) -> float:
    """Every run has a new prompt. The first two runs compile kernels and record graphs."""
    prompts = iter([prefix + tokens(new) for _ in range(2 + REPEATS)])
    timing, _ = time_runs(lambda: first_token(next(prompts)), model.weights.device, 2 + REPEATS)
    return round(Timing(timing.runs_ms[2:]).ms, 3)


def first_tokens(model: LanguageModel) -> Iterator[dict[str, Any]]:
    server = Server(model)

    def alone(prompt: list[int]) -> None:
        with model.begin([prompt]) as session:
            session.tokens.tolist()

    def served(prompt: list[int]) -> None:
        request = server.add(prompt, max_new_tokens=1)
        while not request.finish:
            server.step()

    for length in sorted({*LENGTHS, *(PREFIX + new for new in QUESTIONS)}):
        times = {f"{way.__name__}_ms": median_ms(model, way, [], length) for way in (alone, served)}
        yield {"tokens": length, "cached": 0, **times}
    for new in QUESTIONS:
        yield {"tokens": PREFIX + new, "cached": PREFIX, "served_ms": median_ms(model, served, tokens(PREFIX), new)}


def record_each_model(prefix: str, measure: Callable[[LanguageModel], dict[str, Any]]) -> None:
    """Save one file for each model that the command line names."""
    folder, *names = sys.argv[1:]
    for name in names or ("granite", "deepseek-v2-lite"):
        model = load_language_model(name, "tuned", "cuda", random_weights=True)
        machine = describe_machine(model.weights.device, model.weights.dtype)
        save(Path(folder, f"{prefix}-{name}.json"), {"machine": machine, **measure(model)})


if __name__ == "__main__":
    record_each_model("first-token", lambda model: {"rows": list(first_tokens(model))})
