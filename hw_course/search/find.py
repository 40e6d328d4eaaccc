"""Add the wrong line to a verdict. The verdict's status is final before this runs, and the file is never written."""

import ast
import difflib
import gc
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Event
from typing import Any

from hw_course.check.course import exercise
from hw_course.check.exercise import Exercise
from hw_course.check.mistakes import Mistake
from hw_course.check.sources import digest_of, has_changed
from hw_course.check.templates import starting_code
from hw_course.check.verdict import Lead, Verdict
from hw_course.harness.child import Child
from hw_course.search.edits import SLIPS
from hw_course.search.run import Search, Version
from hw_course.search.trees import rebuilt, spelt_out
from hw_course.search.trial import Trials
from hw_kernels.errors import UserError

WORKERS, TRIAL_SECONDS = 2, 1.5  # an edit can make a loop endless


def own_code(source: bytes, own: Exercise) -> tuple[ast.Module, set[int]]:
    """The functions that the student has changed, and the numbers of the lines that are still the template's."""
    untouched = {line.strip() for line in starting_code(own).splitlines()} if own.exists else set()
    given = {number for number, line in enumerate(source.splitlines(), 1) if line.strip() in untouched}
    functions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    changed = [each for each in functions if not given.issuperset(range(each.lineno, (each.end_lineno or 0) + 1))]
    return ast.Module(rebuilt(changed, spelt_out), []), given


def searched(verdict: Verdict, lead: Lead, seconds: float, is_cancelled: Callable[[], Any]) -> Verdict:
    own, deadline = exercise(verdict.name), time.monotonic() + seconds
    tree, given = own_code(lead.source, own)
    digests = {Path(verdict.file): digest_of(Path(verdict.file))} if verdict.file else {}
    idle, ended = SimpleQueue[Child](), Event()

    def is_over() -> bool:
        return ended.is_set() or time.monotonic() > deadline

    def run(source: str, case: int, trace: Any) -> tuple[float, Any]:
        child, result = idle.get(), (-1.0, trace)
        with suppress(UserError):  # the edited code crashed, hung or is not Python
            result = result if is_over() else child.call(Trials.run, source, case, trace, seconds=TRIAL_SECONDS)
        idle.put(child)
        return result

    with ExitStack() as stack:  # however the search ends, it finishes its last trials and then stops the children
        for _ in range(WORKERS):
            idle.put(stack.enter_context(Child(partial(Trials, own, lead), memory_gb=lead.memory_gb)))
        stack.callback((pool := ThreadPoolExecutor(WORKERS)).shutdown, cancel_futures=True)
        driver = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(gc.enable)
        gc.disable()  # it would spend a quarter of the time on the syntax trees
        found = driver.submit(Search(run, lead, given, verdict.mistake).fixed, tree, pool, is_over)
        stack.callback(ended.set)
        while wait([found], timeout=0.2).not_done and not (is_cancelled() or has_changed(digests)):
            pass
    return with_fix(verdict, lead, tree, fixed) if (fixed := found.result()) else verdict


def with_fix(verdict: Verdict, lead: Lead, tree: ast.Module, fixed: Version) -> Verdict:
    own, first = exercise(verdict.name), fixed.edits[0]
    slips = {edit.node.lineno: edit.slip for edit in reversed(fixed.edits)}
    changes = difflib.ndiff(ast.unparse(tree).splitlines(), ast.unparse(fixed.tree).splitlines())
    edit = "\n".join(line for line in changes if line[0] in "-+" and line[1:].strip() != "pass")
    finding = " ".join(f"Line {line} {slip}." for line, slip in sorted(slips.items()))
    name = SLIPS[first.slip].get("mistake", "").format(access=lead.fault)
    if verdict.awaits_name and verdict.mistake not in SLIPS[first.slip].get("clues", ()):
        mistake, advice = (name, own.advice_on(Mistake(name))) if name in own.all_advice else (None, None)
        verdict = replace(verdict, mistake=mistake, advice=advice)
    return replace(verdict, line=first.node.lineno, finding=finding, edit=edit)
