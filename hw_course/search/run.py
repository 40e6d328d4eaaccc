"""The search. It tries the likeliest edit first. If an edit only helps, another edit is tried on top of it."""

import ast
import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from typing import Any

from hw_course.check.verdict import Lead
from hw_course.search.clues import Clues
from hw_course.search.edits import SLIPS, Edit, Group, cheapest_first, edits_at
from hw_course.search.trial import RIGHT, gain
from hw_kernels.cpu.expressions import Trace

MOST_EDITS = 3
IN_FLIGHT = 16  # enough tasks that no child has to wait for the next
BATCH = 300  # edits that are screened together
CLUE, UNLIKELY = 1.5, 5  # what evidence for an edit takes off its cost, and what strong evidence against it adds

Task = Iterator[tuple[float, Any]]  # It yields further tasks, each with its cost. In the end, one task yields the fix.


@dataclass(frozen=True)
class Version:
    """The student's code after some edits. A case is known by its number."""

    tree: ast.Module
    passing: tuple[int, ...]  # the cases that it is known to pass, quickest first
    failing: int  # the case that the next edit must do better on
    score: float = 0  # on that case
    edits: tuple[Edit, ...] = ()
    cost: float = 0


@dataclass
class Search:
    run: Callable[[str, int, Trace | None], tuple[float, Any]]  # `Trials.run`, in any child that is free
    lead: Lead
    given: set[int]  # the lines that the student did not write
    mistake: str | None  # what the checker has named

    def fixed(self, tree: ast.Module, pool: ThreadPoolExecutor, is_over: Callable[[], bool]) -> Version | None:
        """The cheapest version that passes all the cases."""
        source, quick = ast.unparse(tree), range(len(self.lead.quick))
        scores, traces = zip(*pool.map(lambda case: self.run(source, case, Trace()), quick), strict=True)
        self.steps, self.seen = {case: trace.steps for case, trace in enumerate(traces)}, set[str]()
        self.cases = [*sorted(quick, key=self.steps.__getitem__), *range(len(quick), len(self.lead.questions))]
        passing = tuple(case for case in self.cases if case in quick and scores[case] == RIGHT)
        self.ran_when_right = {number for case in passing for number in traces[case].kinds}
        # Case 0 is the simplest that fails, so it shows the fewest slips at once. But another may be much quicker.
        failing = sorted({*quick} - {*passing}, key=lambda case: self.steps[case] * (2 if case else 1))

        agenda, arrival = [(0.0, 0, self.expand(Version(tree, passing, case))) for case in failing[:1]], count(1)
        running = deque[Future[list[Any]]]()  # read in order, so that a cheaper fix wins even if it is slower to check
        while (agenda or running) and not is_over():
            while agenda and len(running) < IN_FLIGHT:
                running.append(pool.submit(partial(list, heapq.heappop(agenda)[-1])))
            for cost, task in running.popleft().result():
                if isinstance(task, Version):
                    return task
                heapq.heappush(agenda, (cost, next(arrival), task))
        return None

    def expand(self, version: Version) -> Task:
        """Trace the version's failing case, and list the edits that may help."""
        tree = ast.parse(source := ast.unparse(version.tree))  # the child numbers the nodes of this same text
        for fresh, old in zip(ast.walk(tree), ast.walk(version.tree), strict=False):
            vars(fresh).update({key: getattr(old, key, None) or 0 for key in ("lineno", "end_lineno")})
        score, trace = self.run(source, version.failing, Trace())
        version = replace(version, tree=tree, score=score)
        numbers = {node: number for number, node in enumerate(ast.walk(tree))}
        for clues in (Clues(function, numbers, trace) for function in tree.body):
            yield from self.next_batch(version, source, clues, cheapest_first(self.groups(version, clues)))

    def next_batch(self, version: Version, source: str, clues: Clues, edits: Iterator[Edit]) -> Task:
        if batch := list(islice(edits, BATCH)):
            cost = version.cost + batch[0].cost - CLUE / 2
            yield cost, self.screen(version, source, clues, batch)
            yield cost, self.next_batch(version, source, clues, edits)

    def groups(self, version: Version, clues: Clues) -> Iterator[tuple[float, Group]]:
        """Each group of edits in one function, with what the evidence adds to its costs."""
        bonus = {slip: CLUE for slip, entry in SLIPS.items() if self.mistake in entry.get("clues", ())}
        bonus = {edit.slip: 2 * CLUE for edit in version.edits} or bonus  # the same slip is often made twice
        for node, place in reversed(clues.places.items()):
            if (kind := clues.kind_of(node)) and not self.given.issuperset(range(node.lineno, node.end_lineno + 1)):
                is_no_address = self.lead.fault in ("load", "store") and kind.name == "value"
                is_unrelated = clues.before_the_fault and (place not in clues.before_the_fault or is_no_address)
                may_be_new = self.ran_when_right and not version.edits and isinstance(node, ast.expr)
                runs_only_when_wrong = may_be_new and clues.numbers[node] not in self.ran_when_right
                # The template's launcher was right, so a line that the student has changed there is also likely.
                extra = UNLIKELY if is_unrelated else -CLUE if runs_only_when_wrong or not clues.is_kernel else 0
                yield from ((extra - bonus.get(group.slip, 0), group) for group in edits_at(node, kind, clues))

    def screen(self, version: Version, source: str, clues: Clues, batch: list[Edit]) -> Task:
        """A fix must change a value in the failing case, and it seldom changes a value in the cases that pass."""

        def differing(case: int, among: Iterable[tuple[int, str]]) -> set[tuple[int, str]]:
            by_node = defaultdict(set)
            for number, code in among:
                by_node[number].add(code)
            return self.run(source, case, Trace(by_node))[1].different if by_node else set()

        news = ((edit, edit.changes().get(edit.node)) for edit in batch if clues.has_numbers(edit.node))
        rivals = {edit: (clues.numbers[edit.node], ast.unparse(new)) for edit, new in news if isinstance(new, ast.expr)}
        rivals = {} if self.lead.fault == "error" else rivals  # the same value in another type may avoid an error
        useful = harmless = differing(version.failing, rivals.values())
        for case in version.passing[:3]:
            harmless = harmless - differing(case, harmless)
        for edit in batch:
            cost, rival = edit.cost, rivals.get(edit)
            if rival and version.passing:
                cost += -CLUE if rival in harmless else 0 if clues.sets_a_running_value(edit.node) else CLUE
            if rival is None or rival in useful:
                yield version.cost + cost, self.attempt(version, edit, cost)

    def attempt(self, old: Version, edit: Edit, cost: float) -> Task:
        """An edit helps if it does better on the failing case, and still passes the cases that passed."""
        new = replace(old, tree=edit.applied_to(old.tree), edits=(*old.edits, edit), cost=old.cost + max(cost, 0.5))
        if (source := ast.unparse(new.tree)) in self.seen:
            return
        self.seen.add(source)
        much_quicker = [case for case in old.passing[:1] if 3 * self.steps[case] < self.steps.get(old.failing, 0)]
        for case in dict.fromkeys([*much_quicker, old.failing, *old.passing, *self.cases]):
            if (score := self.run(source, case, None)[0]) != RIGHT:
                progress = gain(old.score, score) if case == old.failing else 0 if case in old.passing else 1
                if progress > 0.1 and len(new.edits) < MOST_EDITS:
                    new = replace(new, failing=case, cost=new.cost + 3 * (1 - progress))
                    yield new.cost, self.expand(new)
                return
            new = replace(new, passing=tuple(dict.fromkeys([*new.passing, case])))
        yield new.cost, new
