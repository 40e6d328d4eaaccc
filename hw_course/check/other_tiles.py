"""Once a kernel passes in small, equal tiles, check it in unequal tiles, a card's tiles and autotuned tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from hw_course.check.attempt import Question
from hw_course.check.diagnose import Ask, diagnose
from hw_course.check.marking import Marked
from hw_course.check.mistakes import Mistake
from hw_course.check.tilings import SMALL_TILES, Tiling, unequal_tilings
from hw_kernels.cards import Card

# Limits on loads and stores. Only a kernel with small blocks needs more, and the shorter cases already test it.
FOR_A_LARGE_CASE = 400
FOR_A_LONG_CASE = 1600
FOR_A_LATER_CONFIG = 50  # in a small case, since there may be dozens of configs


def in_other_tiles(small: Sequence[Question], blocks: Sequence[str], card: Card, ask: Ask) -> Iterator[Marked]:
    """Run one case at a time. The cases in `small` have passed. `blocks` are the names that `tiles` was given."""
    in_fp32 = [question for question in small if question.dtype == torch.float32]
    ragged = next(question for question in in_fp32 if question.case is question.entry.ragged_case)
    large = [replace(ragged, case=case, most_accesses=FOR_A_LARGE_CASE) for case in ragged.entry.cases if case.large]

    for question in (ragged, *large):
        yield from (ask(replace(question, tiling=tiling)) for tiling in unequal_tilings(blocks))

    # A launcher may size its tiles by the type, and a model's type has 16 bits.
    long = [replace(ragged, case=case, most_accesses=FOR_A_LONG_CASE) for case in ragged.entry.cases if case.long]
    as_in_a_model = [replace(question, dtype=torch.bfloat16) for question in (*large, *long)]
    config, configs = 0, 1
    while config < configs:
        tiling = Tiling(card=card.portable(), config=config)
        if config:
            again = [replace(question, most_accesses=FOR_A_LATER_CONFIG) for question in in_fp32]
        else:
            again = in_fp32 if blocks else []  # without `tiles`, the cases have already run in these sizes
        questions = [
            *(replace(question, tiling=tiling) for question in again),
            replace(ragged, tiling=replace(tiling, trial_run=True)),
            *(replace(question, tiling=tiling) for question in as_in_a_model),
        ]
        for marked in map(ask, questions):
            configs = max(configs, marked.reply.evidence.get("configs", 0))
            yield marked
        config += 1


def is_excused(marked: Marked) -> bool:
    """A kernel may refuse tiles that its launcher never chose, and on a GPU the autotuner skips a refused config."""
    tiling, fault = marked.question.tiling, marked.reply.fault
    return marked.reply.cut_short or bool(fault and fault.refused and (tiling.blocks or tiling.config))


def diagnose_tiles(failed: Marked, ask: Ask) -> Mistake | None:
    """Simplify the tiling one step at a time. The step that makes the answer correct names the mistake."""
    question, seen = failed.question, failed.reply.evidence
    tiling, sizes = question.tiling, seen.get("tiles", {})
    if failed.reply.died:
        return None

    def is_right_in(other: Tiling) -> bool:
        return ask(replace(question, tiling=other)).right

    if tiling.trial_run and seen["winners"] and is_right_in(replace(tiling, trial_run=False)):
        return Mistake("autotune without a reset")
    if tiling.config and is_right_in(replace(tiling, config=0)):
        return Mistake("wrong in one config")
    if tiling.blocks and is_right_in(Tiling(dict.fromkeys(sizes, min(sizes.values())))):
        return Mistake("one block size for another")
    if sizes and is_right_in(SMALL_TILES):
        return Mistake("block size assumed")
    return diagnose([failed], ask)
