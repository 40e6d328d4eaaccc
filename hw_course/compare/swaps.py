"""Break the difference between two plans into swaps of one op, or of one layer, each a plan of its own."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Literal

from hw_kernels.backends import open_backend
from hw_kernels.plan import UNFUSED, Ops, Plan
from scratch_reference import OPS, all_parts

By = Literal["op", "layer"]
Place = tuple[str, str]  # a scope and an op
Backends = Mapping[Place, str]  # the backend in each place
TablesOf = Callable[[str], Sequence[Ops]]  # binds a plan to a model


@dataclass(frozen=True)
class Swap:
    name: str
    plan: str
    places: frozenset[Place]  # where it puts other code than the baseline's
    undone: list[str]  # the fusions that had to make way
    control: str  # the baseline with those fusions undone, and nothing swapped


def find_swaps(baseline: str, plan: str, by: By, tables_of: TablesOf) -> list[Swap]:
    """The single swaps and, unless one of them is the whole difference, "all"."""
    tables = tables_of(baseline)
    before, after = grid_of(tables), grid_of(tables_of(plan))
    changed = dict(changes(before, after, files_of(Plan(f"{baseline},{plan}"))))

    swaps, swap = [], partial(make_swap, baseline, tables_of)
    for name in OPS if by == "op" else [table.scope for table in tables]:
        if choices := {place: backend for place, backend in changed.items() if name in place}:
            # In a layer, a fusion that the plan keeps must be supplied again after its parts.
            kept = {
                (scope, op): backend
                for (scope, op), backend in after.items()
                if scope == name and backend != UNFUSED and holds_any(scope, op, choices)
            }
            swaps.append(swap(name, plan_from_grid(baseline, tables, kept | choices), frozenset(choices)))
    if len(swaps) != 1 or grid_of(tables_of(swaps[0].plan)) != after:
        swaps.append(swap("all", plan, frozenset(changed)))
    return swaps


def make_swap(baseline: str, tables_of: TablesOf, name: str, plan: str, places: frozenset[Place]) -> Swap:
    tables = tables_of(baseline)
    before, after = grid_of(tables), grid_of(tables_of(plan))
    undone = {place: "torch" for place in after.keys() - places if after[place] == UNFUSED != before[place]}
    names = [op for op in OPS if any(op == each for _, each in undone)]
    return Swap(name, plan, places, names, plan_from_grid(baseline, tables, undone))


def in_first_layers(swap: Swap, baseline: str, tables_of: TablesOf) -> Swap:
    """The same swap with less work: each op goes only into its first place in the encoder and in the decoder."""
    grid, firsts = grid_of(tables_of(swap.plan)), dict[tuple[str, str], Place]()
    for scope, op in grid:
        if (scope, op) in swap.places:
            firsts.setdefault((scope.partition(".")[0], op), (scope, op))
    choices = {place: "torch" if grid[place] == UNFUSED else grid[place] for place in firsts.values()}
    plan = plan_from_grid(baseline, tables_of(baseline), choices)
    return make_swap(baseline, tables_of, swap.name, plan, frozenset(choices))


def grid_of(tables: Sequence[Ops]) -> dict[Place, str]:
    return {(table.scope, op): slot.backend for table in tables for op, slot in table.slots.items()}


def files_of(plan: Plan) -> dict[tuple[str, str], object]:
    return {(rule.backend.name, op): file.resolve() for rule in plan.rules for op, file in rule.backend.files.items()}


def changes(before: Backends, after: Backends, files: Mapping[tuple[str, str], object]) -> Iterator[tuple[Place, str]]:
    """What the second plan chooses differently. `tuned` borrows from `example`, and the same file is no change."""
    differing = {
        (scope, op): new
        for (scope, op), new in after.items()
        if files.get((new, op), new) != files.get((before[scope, op], op), before[scope, op])
    }
    for (scope, op), new in differing.items():
        if new != UNFUSED:
            yield (scope, op), new
        elif not holds_any(scope, op, differing):  # it was undone on purpose, and not to let a part in
            yield (scope, op), "torch"


def holds_any(scope: str, fusion: str, places: Backends) -> bool:
    return any((scope, part) in places for part in all_parts(fusion))


def plan_from_grid(baseline: str, tables: Sequence[Ops], choices: Backends) -> str:
    """A short plan that lays these choices over the baseline. Parts come before fusions, which they would undo."""
    finished = {name: open_backend(name).finished for name in set(choices.values())}
    scopes: dict[tuple[str, str], list[str]] = defaultdict(list)  # by op and backend; a whole layer's op is ""
    for table in tables:
        row = {op: choices[table.scope, op] for op in table.slots if (table.scope, op) in choices}
        backend = next(iter(row.values()), "")
        if len(row) > 1 and row == dict.fromkeys(finished[backend] & table.slots.keys(), backend):
            row = {"": backend}
        for op, backend in row.items():
            scopes[op, backend].append(table.scope)

    rules = [baseline]
    for op, backend in sorted(scopes, key=lambda key: ["", *OPS].index(key[0])):
        possible = [table.scope for table in tables if not op or op in table.slots]
        for where in shortest_scopes(scopes[op, backend], possible):
            target = ":".join(filter(None, (where, op)))
            rules.append(f"{target}={backend}" if target else backend)
    return ",".join(rules)


def shortest_scopes(chosen: Sequence[str], possible: Sequence[str]) -> Iterator[str]:
    """Everywhere is "", a whole side is its name, and neighbouring layers are a range."""
    if chosen == possible:
        yield ""
        return
    for side in ("encoder", "decoder"):
        own = [scope.partition(".")[2] for scope in chosen if scope.startswith(side)]
        if len(own) > 1 and len(own) == sum(scope.startswith(side) for scope in possible):
            yield side
            continue
        yield from (f"{side}.{name}" for name in own if not name.isdigit())
        layers = [int(name) for name in own if name.isdigit()]
        for _, run in groupby(enumerate(layers), key=lambda pair: pair[1] - pair[0]):
            first, *others = (layer for _, layer in run)
            yield f"{side}.{first}-{others[-1]}" if others else f"{side}.{first}"
