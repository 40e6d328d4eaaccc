"""Give the checker every mutant of the worked answers, and list those that pass. Each of them should be harmless.

    python scripts/mutants.py [OP...] [--kind block] [--sample N] [--log FILE] [--device cuda]

With --log, a mutant that the file shows as caught is not tried again. So a run can resume, and the survivors of a CPU
can be given to a GPU, which also runs them at a model's size. If the GPU catches one, the CPU's cases have a gap.
"""

import argparse
import hashlib
import json
import multiprocessing
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from hw_course.check.attempt import Question
from hw_course.check.course import course
from hw_course.check.examine import Examination
from hw_course.check.marking import Marked
from hw_course.check.other_tiles import is_excused
from hw_course.check.settings import Settings
from hw_course.check.verdict import PASS
from mutations import KINDS, Mutant, mutants_of

OPS = [name for name, exercise in course().items() if exercise.is_op]


class Caught(Exception):
    """The verdict would be FAIL."""


class HastyExamination(Examination):
    """It stops at the first wrong answer. The rest would only serve to name the mistake."""

    def ask(self, question: Question) -> Marked:
        marked = super().ask(question)
        if not (marked.right or is_excused(marked)):
            raise Caught(f"{marked.title}: {marked.symptom()}")
        return marked


def how_caught(mutant: Mutant, device: str = "cpu") -> str | None:
    """None if the mutant passes."""
    with TemporaryDirectory() as folder:
        file = Path(folder, f"{mutant.op}.py")
        file.write_text(mutant.source, encoding="utf-8")
        try:
            verdict = HastyExamination(course()[mutant.op], folder, file, Settings(device, seed=1)).verdict()
        except Caught as caught:
            return str(caught)
    return None if verdict.status == PASS else verdict.message


def sample(mutants: Sequence[Mutant], count: int | None) -> list[Mutant]:
    """By a hash of the slip, so that an edit to one answer does not change the sample of the others."""
    ranked = sorted(mutants, key=lambda mutant: hashlib.sha256(mutant.label.encode()).digest())
    return ranked[:count] if count else list(mutants)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ops", nargs="*", default=OPS)
    parser.add_argument("--kind", action="append", choices=KINDS)
    parser.add_argument("--sample", type=int)
    parser.add_argument("--log", type=Path, default=Path("/dev/null"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()

    mutants = [each for op in options.ops for each in mutants_of(op) if each.kind in (options.kind or KINDS)]
    mutants = sample(mutants, options.sample)
    with options.log.open("a+", encoding="utf-8", buffering=1) as log:
        log.seek(0)
        caught = dict(map(json.loads, log))
        waiting = [each for each in mutants if not caught.get(each.label)]
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(options.jobs, context, initializer=torch.set_num_threads, initargs=[1]) as pool:
            running = {pool.submit(how_caught, each, options.device): each for each in waiting}
            for done in as_completed(running):
                mutant, how = running[done], done.result()
                caught[mutant.label] = how
                print(json.dumps([mutant.label, how]), file=log)
                if how is None:
                    print(mutant.label, flush=True)

    survivors = Counter(each.kind for each in mutants if not caught[each.label])
    for kind, count in Counter(each.kind for each in mutants).items():
        print(f"{kind}: {survivors[kind]} of {count} pass")


if __name__ == "__main__":
    main()
