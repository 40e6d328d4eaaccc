"""The edits that the search can try: those of rules.toml, exchanges and moves."""

import ast
import heapq
import math
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations, count, product
from pathlib import Path
from typing import Any, NamedTuple

from hw_course.search.clues import Clues, Piece
from hw_course.search.trees import Bindings, filled, matches, names_in, parse, rebuilt
from hw_kernels.cpu.expressions import Kind

SLIPS = tomllib.loads(Path(__file__).with_name("rules.toml").read_text(encoding="utf-8"))
MISPLACED, EXCHANGED = "is in the wrong place", "has two things in the wrong order"
PROGRAM_ID = parse("tl.program_id(...)")
Changes = dict[Any, Any]  # a node -> the node, or the list of statements, that takes its place


class Rule:
    def __init__(self, slip: str, cost: float, kinds: str, old: str, new: str) -> None:
        self.slip, self.cost, self.old, self.new = slip, cost, parse(old), parse(new)
        self.kinds = kinds.replace("scalar", "size position").split()
        self.holes = sorted(filter(str.isupper, names_in(self.new) - set(re.findall(r"\w+", old))))
        # A launcher cannot use `tl`, and a kernel cannot use PyTorch.
        self.in_kernels = {True} if "tl." in new else {False} if re.search(r"(torch|triton)\.", new) else {True, False}


RULES = [Rule(slip, *rule) for slip, entry in SLIPS.items() for rule in entry.get("rules", ())]


class Edit(NamedTuple):
    cost: float
    slip: str
    node: Any  # the student's code that the slip is in
    changes: Callable[[], Changes]  # most edits are never tried, so their trees are made only when they are needed

    def applied_to(self, tree: ast.Module) -> ast.Module:
        changes = self.changes()

        def swap(node: ast.AST) -> Any:
            return rebuilt(changes.pop(node), swap) if node in changes else None

        return rebuilt(tree, swap)


class Group(NamedTuple):
    """A large kernel has too many edits to list at once. A group's edits are made when its lowest cost is reached."""

    slip: str
    lowest_cost: float
    edits: Iterable[Edit]


def edits_at(node: ast.AST, kind: Kind, clues: Clues) -> Iterator[Group]:
    yield (
        Group(MISPLACED, 2, moves(node, clues))
        if kind.name == "statement"
        else Group(EXCHANGED, 2, exchanges(node, clues))
    )
    for rule in RULES:
        bound: Bindings = {}
        if kind.name in rule.kinds and clues.is_kernel in rule.in_kernels and matches(rule.old, node, bound):
            is_update = isinstance(node, ast.expr) and isinstance(rule.new, ast.stmt)
            place = clues.end_of_loop_that_never_sets(node) if is_update else node
            # A term needs adding to a sum only once, and not to each of its terms. The same holds for a product.
            adds = rule.holes and isinstance(rule.old, ast.Name) and isinstance(rule.new, ast.BinOp)
            if place and not (adds and type(rule.new.op) is type(getattr(clues.parents.get(node), "op", None))):
                cost = rule.cost + (cost_of_adding_to(node) if adds else 0)
                kinds = (hole.strip("_").lower() for hole in rule.holes)
                choices = [clues.fillers(each, clues.places[place] + is_update, kind) for each in kinds]
                if all(choices):
                    edits = map(partial(by_rule, rule, cost, bound, node, place), product(*choices))
                    yield Group(rule.slip, cost + sum(each[0].cost for each in choices), edits)


def cost_of_adding_to(node: ast.AST) -> float:
    """A missing term may fit into several lines. It likely belongs in the longest formula, not on a load or a mask."""
    if ast.unparse(node).startswith(("tl.load", "tl.where")) and not isinstance(node, ast.BinOp):
        return 1.5
    return 0.7 / (1 + sum(isinstance(each, ast.BinOp | ast.Call) for each in ast.walk(node)))


def cheapest_first(groups: Iterable[tuple[float, Group]]) -> Iterator[Edit]:
    """Each group comes with an extra cost for all its edits."""
    waiting, arrival = list[tuple[float, int, Edit]](), count()
    for extra, (_, lowest, edits) in [*sorted(groups, key=lambda x: x[0] + x[1].lowest_cost), (0, ("", math.inf, ()))]:
        while waiting and waiting[0][0] <= lowest + extra:
            cost, _, edit = heapq.heappop(waiting)
            yield edit._replace(cost=cost)
        for edit in edits:
            heapq.heappush(waiting, (edit.cost + extra, next(arrival), edit))


def by_rule(rule: Rule, cost: float, bound: Bindings, node: ast.AST, place: ast.AST, pieces: Sequence[Piece]) -> Edit:
    def changes() -> Changes:
        new = rebuilt(filled(rule.new, bound | {hole: x.node for hole, x in zip(rule.holes, pieces, strict=True)}))
        for part in ast.walk(new):
            ast.copy_location(part, node)
        return {place: new if place is node else [place, new]}

    return Edit(cost + sum(each.cost for each in pieces), rule.slip, node, changes)


def exchanges(node: ast.AST, clues: Clues) -> Iterator[Edit]:
    """Exchange two program ids, two arguments of a call, or two items of a tuple or a list."""
    items = node.args if isinstance(node, ast.Call) else getattr(node, "elts", ())
    if matches(PROGRAM_ID, node, {}):
        items = [each for each in clues.places if matches(PROGRAM_ID, each, {})]
    for (i, first), (j, second) in combinations(enumerate(items), 2):
        changes = {first: rebuilt(second), second: rebuilt(first)}
        yield Edit(2.5 if j == i + 1 else 4, EXCHANGED, first, changes.copy)


def moves(node: Any, clues: Clues) -> Iterator[Edit]:
    """Move a statement to another place, or remove it. Only a statement with a lasting effect can be misplaced."""
    reads, writes, is_call = names_in(node), names_in(node, ast.Store), isinstance(node, ast.Expr)
    if not (is_call or any(clues.writes[name] > 1 for name in reads | writes)):
        return
    yield Edit(4, "does something that should not be done", node, {node: ast.Pass()}.copy)

    earliest = max([0, *(clues.first_set.get(name, 0) for name in reads - writes)])
    for other in clues.statements[earliest:]:
        is_linked = (reads | writes) & names_in(other, ast.Store) or writes & names_in(other)
        if other not in ast.walk(node) and (is_linked or is_call or other.col_offset != node.col_offset):
            distance = abs(clues.places[other] - clues.places[node])
            cost = (2 if is_linked else 3.5) + (0.5 if hasattr(node, "body") else 0) + distance / 10
            for order in ([rebuilt(node), other], [other, rebuilt(node)]):
                yield Edit(cost, MISPLACED, node, {node: ast.Pass(), other: order}.copy)
