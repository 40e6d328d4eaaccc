"""Plans: whose code fills each slot of the table of ops, in each layer.

A plan is a list of rules, laid over `torch` from left to right:

    tuned                                     every op that tuned has
    example,rms_norm=my_kernels               one op, in all layers
    tuned,decoder.3=my_kernels                all ops, in one layer
    torch,encoder.0-1:attention=my_kernels    one op, in some layers
    tuned,schedule=my_kernels                 one of the server's policies
"""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import dropwhile
from pathlib import Path
from typing import Any

from hw_kernels import pulse
from hw_kernels.backends import LIBRARY, TRITON, Backend, is_built_in, open_backend
from hw_kernels.errors import UsageError, suggest
from hw_kernels.files import POLICIES, keyword_parameters, todo_line
from hw_kernels.guard import guarded
from scratch_reference import OPS, WAITS_FOR_DEVICE, Op, all_parts, parts_of

SCOPE = re.compile(r"(?P<side>encoder|decoder)(\.(?P<first>\d+)(-(?P<last>\d+))?)?|encoder\.stem|decoder\.head")
SCOPE_EXAMPLES = ("encoder", "encoder.stem", "encoder.0", "decoder", "decoder.0", "decoder.head")
UNFUSED = "unfused"  # in place of a backend's name: the fusion runs as its parts
ONLY_WITH = {  # by the reference's topic
    **dict.fromkeys(("fp8", "fp8_layers"), "a language model calls some of the fp8 ops with --weights fp8"),
    "int4": "a language model calls some of the int4 ops with --weights int4",
    "sparse": "latent attention calls it with --sparse",
    "training": "only `hw train` calls it",
    "policies": "only `hw generate` and `hw bench serve` have a server",
}


@dataclass(frozen=True)
class Slot:
    """One op in one scope, and the backend that fills it."""

    scope: str
    op: str
    backend: str


Watcher = Callable[[Slot, Op], Op]


@dataclass(frozen=True)
class Rule:
    """`scope:op=backend`, where a missing scope or op means all of them."""

    text: str
    scope: str | None
    op: str | None
    backend: Backend

    def reaches(self, scope: str) -> bool:
        if self.scope is None or self.scope == scope:
            return True
        wanted = SCOPE.fullmatch(self.scope)
        side, _, layer = scope.partition(".")
        if wanted is None or wanted["side"] != side:
            return False
        if wanted["first"] is None:
            return True
        return layer.isdigit() and int(wanted["first"]) <= int(layer) <= int(wanted["last"] or wanted["first"])

    @property
    def ops(self) -> frozenset[str]:
        return frozenset({self.op}) if self.op else self.backend.finished

    @property
    def policies(self) -> dict[str, Path]:
        """The files that this rule has for the server. The server is in no layer, so a rule with a scope has none."""
        return {
            name: file for name, file in self.backend.policies.items() if self.op in (None, name) and not self.scope
        }


@dataclass(frozen=True)
class Ops:
    """The table that one scope calls, as in `ops.linear(x, weight)`."""

    scope: str
    slots: Mapping[str, Slot]  # every op that the scope calls, or would call with its fusions undone
    functions: Mapping[str, Op]
    uses: frozenset[str] = frozenset()  # the ops that the scope's own code calls; the others are parts of these

    def __getattr__(self, op: str) -> Op:
        if op not in OPS:
            raise AttributeError(op)
        return self.functions[op]

    def is_unfused(self, op: str) -> bool:
        """Whether this scope has that fusion, and runs it as its parts."""
        return op in self.slots and self.slots[op].backend == UNFUSED

    @property
    def waiting_ops(self) -> set[str]:
        """The ops here that wait for the device, and so keep a model out of a CUDA graph."""
        return {op for op in WAITS_FOR_DEVICE & self.functions.keys() if self.slots[op].backend == "torch"}


class Plan:
    """A parsed plan. `watcher` may wrap each op as it is bound, to time it or to look at its arguments."""

    def __init__(self, text: str, watcher: Watcher | None = None, graphs: bool = True) -> None:
        backends = cache(open_backend)  # a folder is read once, however many rules name it
        self.text = text
        self.rules = [parse_rule(rule.strip(), backends) for rule in text.split(",")]
        self.watcher, self.graphs = watcher, graphs and watcher is None  # a graph's replay calls no watcher
        self.calls: Counter[tuple[str, str]] = Counter()  # (op, backend) -> how often it has run

    @property
    def folders(self) -> set[str]:
        """The backends that are someone's own work."""
        return {rule.backend.name for rule in self.rules if rule.backend.is_folder}

    def as_example(self) -> "Plan":
        """The same swaps, made with the worked answers. A student's time is compared with this plan's time."""
        twin = Plan(self.text, self.watcher, self.graphs)
        twin.text += " (as example)"
        rules = (replace(rule, backend=rule.backend.as_example()) for rule in twin.rules)
        twin.rules = [rule for rule in rules if rule.op is None or rule.op in rule.backend.provided]
        return twin

    @property
    def over_library(self) -> str | None:
        """The same swaps, made in `library` in place of `torch`.

        This is None if the plan chooses any built-in backend itself, or if a folder hides the built-in `library`.
        """
        swaps = list(dropwhile(lambda rule: rule.text == "torch", self.rules))
        if swaps and all(rule.backend.is_folder for rule in swaps) and is_built_in(LIBRARY):
            return ",".join([LIBRARY, *(rule.text for rule in swaps)])
        return None

    @property
    def has_kernels(self) -> bool:
        return not all(rule.backend.is_pytorch or rule.op in POLICIES or not rule.backend.files for rule in self.rules)

    @property
    def policies(self) -> dict[str, Backend]:
        """The folder that supplies each of the server's policies, if a folder has finished that policy."""
        own: dict[str, Backend] = {}
        for rule in self.rules:
            if rule.text in TRITON:  # these backends stand for the worked answers
                own.clear()
            own |= {name: rule.backend for name, file in rule.policies.items() if not todo_line(file)}
        return own

    @property
    def server_table(self) -> Ops:
        """A slot for each policy. This table has no functions, because the server loads the policies itself."""
        own = {name: backend.name for name, backend in self.policies.items()}
        return Ops("server", {name: Slot("server", name, own.get(name, "example")) for name in POLICIES}, {})

    def slots(self, scope: str, ops: Iterable[str]) -> dict[str, Slot]:
        """Which backend would run each of these ops. No backend's code is loaded to find that out."""
        owners = self._owners(scope, set(ops))
        return {op: Slot(scope, op, owner.name if owner else UNFUSED) for op, owner in owners.items()}

    def bind(self, scope: str, uses: Iterable[str], idle: Container[str] = ()) -> Ops:
        """Choose an implementation for each op that this scope `uses`. `idle` names parts that are never called."""
        uses = frozenset(uses)
        owners = self._owners(scope, set(uses).union(*map(all_parts, uses)))
        slots = self.slots(scope, owners)
        functions: dict[str, Op] = {}

        def function(op: str) -> Op:
            if op not in functions:
                owner = owners[op]
                code = owner.load(op) if owner else OPS[op]
                code = partial(code, **{part: function(part) for part in parts_of(code)})
                if owner and owner.is_folder:
                    code = guarded(code, owner.files[op], scope)
                functions[op] = self._counted(slots[op], code)
            return functions[op]

        for op in uses:
            function(op)
        return Ops(scope, {op: slot for op, slot in slots.items() if op not in idle}, functions, uses)

    def hidden(self, table: Ops) -> set[str]:
        """The ops of that scope that are never called, since a fused kernel does their work. No code is loaded."""
        owners = self._owners(table.scope, set(table.uses).union(*map(all_parts, table.uses)))

        def reached_from(op: str) -> set[str]:
            owner = owners[op]
            parts = keyword_parameters(owner.files[op]) if owner and op in owner.files else parts_of(OPS[op])
            return {op}.union(*(reached_from(part) for part in parts if part in all_parts(op)))

        return set(table.slots).difference(*map(reached_from, table.uses))

    def check(self, tables: Sequence[Ops]) -> None:
        """Refuse a rule that changes none of these tables. Otherwise a student could test a kernel that never runs."""
        for rule in self.rules:
            reached = [table for table in tables if rule.reaches(table.scope)]
            if not reached:
                hint = suggest(rule.scope or "", (table.scope for table in tables))
                raise UsageError(f"plan rule '{rule.text}': the model has no scope '{rule.scope}'; {hint}")
            if rule.text == rule.backend.name and rule.backend.may_be_idle:
                continue
            used = sorted({op for table in reached for op in table.slots})
            if not (rule.ops if rule.op else rule.backend.provided).union(rule.policies).intersection(used):
                where, what = rule.scope or "the model", rule.op or f"op that {rule.backend.name} has"
                topic = OPS[rule.op].__module__.rpartition(".")[2] if rule.op in OPS else ""
                hint = ONLY_WITH.get("policies" if rule.policies else topic) or suggest(rule.op or "", used)
                raise UsageError(f"plan rule '{rule.text}': {where} calls no {what}; {hint}")

    def unfinished(self, tables: Sequence[Ops]) -> list[str]:
        """The ops that these tables use, and that a whole-folder rule skipped because they are still TODO."""
        todo = {
            op
            for rule in self.rules
            for table in tables
            if rule.op is None and rule.reaches(table.scope)
            for op in rule.backend.unfinished & table.slots.keys()
        }
        return [op for op in OPS if op in todo]

    def _owners(self, scope: str, ops: set[str]) -> dict[str, Backend | None]:
        """The backend that runs each op. A fusion that has no backend runs as its parts."""
        owners: dict[str, Backend | None] = dict.fromkeys(ops)
        for rule in (Rule("torch", scope=None, op=None, backend=open_backend("torch")), *self.rules):
            if rule.reaches(scope):
                for op in ops:
                    if op in rule.ops:
                        owners[op] = None if rule.backend.name == "torch" and all_parts(op) else rule.backend
                    elif rule.ops & all_parts(op):
                        owners[op] = None  # or the fusion would hide the part that was just supplied
        return owners

    def _counted(self, slot: Slot, function: Op) -> Op:
        key = (slot.op, slot.backend)
        watched = self.watcher(slot, function) if self.watcher else function

        def counted(*args: Any, **kwargs: Any) -> Any:
            self.calls[key] += 1
            pulse.beat()
            return watched(*args, **kwargs)

        return counted


def parse_rule(text: str, backends: Callable[[str], Backend]) -> Rule:
    target, equals, source = (piece.strip() for piece in text.partition("="))
    if not equals:
        target, source = "", target
    if not source or (equals and not target):
        raise UsageError(f"plan rule '{text}' is incomplete: write BACKEND, OP=BACKEND or SCOPE:OP=BACKEND")

    scope, _, op = (piece.strip() for piece in target.rpartition(":"))
    if not scope and (SCOPE.fullmatch(op) or "." in op):
        scope, op = op, ""
    if scope and not SCOPE.fullmatch(scope):
        examples = (re.sub(r"\d+", scope.rpartition(".")[2], example) for example in SCOPE_EXAMPLES)
        hint = suggest(scope, examples if scope[-1].isdigit() else SCOPE_EXAMPLES)
        raise UsageError(f"plan rule '{text}': there is no scope '{scope}'; {hint}")
    if op in POLICIES:
        return policy_rule(Rule(text, scope or None, op, backends(source)))
    if op and op not in OPS:
        hint = suggest(op, [*OPS, *POLICIES, "encoder", "decoder"])
        raise UsageError(f"plan rule '{text}': there is no op '{op}'; {hint}")

    backend = backends(source)
    if op in backend.unfinished:
        raise UsageError(f"plan rule '{text}': {backend.files[op]} still has a TODO")
    if op and op not in backend.provided:
        raise UsageError(f"plan rule '{text}': {backend.name} has no {op}.py")
    return Rule(text, scope or None, op or None, backend)


def policy_rule(rule: Rule) -> Rule:
    if rule.scope:
        raise UsageError(f"plan rule '{rule.text}': {rule.op} belongs to the server, so it takes no scope")
    if not rule.policies:
        raise UsageError(f"plan rule '{rule.text}': {rule.backend.name} is not a folder that has {rule.op}.py")
    (file,) = rule.policies.values()
    if todo_line(file):
        raise UsageError(f"plan rule '{rule.text}': {file} still has a TODO")
    return rule
