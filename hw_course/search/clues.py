"""What the source and a traced run say about one function: where an edit may help, and what it can be made of.

Every choice has a cost. The lower the cost, the likelier the choice, and the sooner the search tries it.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from hw_course.search.trees import filled, names_in, parse, statements_in
from hw_kernels.cpu.expressions import Kind, Trace

SHAPES = parse("A"), parse("A[None, :]"), parse("A[:, None]")
VARYING_CALLS = re.compile(r"program_id|load|range|tl\.(arg)?m(ax|in)\b")


class Piece(NamedTuple):
    """A variable, or an expression from elsewhere in the function, that can fill a hole of a rule."""

    cost: float
    node: ast.AST
    kind: Kind
    ready: int  # the place of the last statement that it needs


class Clues:
    def __init__(self, function: Any, numbers: dict[ast.AST, int], failed: Trace) -> None:
        self.function, self.numbers, self.failed = function, numbers, failed
        self.is_kernel = any("jit" in ast.unparse(each) for each in function.decorator_list)
        self.statements = list(statements_in(function.body))
        # Each node gets the place of its innermost statement, because that statement comes last.
        self.places: dict[Any, int] = {
            node: place for place, each in enumerate(self.statements) for node in ast.walk(each)
        }
        self.parents = {child: node for node in self.places for child in ast.iter_child_nodes(node)}
        parameters = [*function.args.args, *function.args.kwonlyargs]
        self.blocks = {each.arg for each in parameters if "constexpr" in ast.unparse(each)}
        stores = [(each.arg, -1) for each in parameters]
        stores += [(x.id, at) for x, at in self.places.items() if isinstance(x, ast.Name) and type(x.ctx) is ast.Store]
        self.first_set, self.writes = dict(stores[::-1]), Counter(name for name, _ in stores)
        self.positions = set[str]()
        for each in self.statements:
            if self._varies(getattr(each, "iter", None) or getattr(each, "value", None) or ast.Pass()):
                self.positions |= names_in(getattr(each, "target", each), ast.Store)
        self.before_the_fault = self._leading_to_the_fault()
        self.pieces = sorted({ast.unparse(each.node): each for each in self._pieces()}.values(), key=lambda x: x.cost)
        self.fillers = cache(self._fillers)

    def kind_of(self, node: ast.AST) -> Kind | None:
        """None for an expression that the failing case never came to."""
        if isinstance(node, ast.stmt | ast.Tuple):  # these include the targets of an assignment, which have no value
            return Kind("statement" if isinstance(node, ast.stmt) else "other")
        kind = self.failed.kinds.get(self.numbers[node])
        return kind and self._refined(kind, node)

    def has_numbers(self, node: ast.AST) -> bool:
        kind = self.failed.kinds.get(self.numbers[node])
        return kind is not None and kind.name in ("scalar", "index", "mask", "pointer", "value")

    def sets_a_running_value(self, node: ast.AST) -> bool:
        """A case with one step of a loop may pass with any first or next value."""
        return any(self.writes[name] > 1 for name in names_in(self.statements[self.places[node]], ast.Store))

    def end_of_loop_that_never_sets(self, node: ast.AST) -> ast.stmt | None:
        loops = [each for each in self.statements if isinstance(each, ast.For | ast.While) and node in ast.walk(each)]
        is_stale = loops and isinstance(node, ast.Name) and node.id not in names_in(loops[-1], ast.Store)
        return loops[-1].body[-1] if is_stale else None

    def _fillers(self, kind: str, place: int, beside: Kind) -> list[Piece]:
        """The pieces of this kind that exist at `place`, cheapest first, shaped to go with a value such as `beside`."""
        any_shape = beside.name in ("unknown", "other", "statement")
        of_a_vector = SHAPES if any_shape else SHAPES[1:] if beside.axes > 1 else SHAPES[:1]
        return [
            piece._replace(node=filled(shape, {"A": piece.node}))
            for piece in self.pieces
            if piece.kind.name == kind and piece.ready < place and (any_shape or piece.kind.axes <= beside.axes)
            for shape in (of_a_vector if piece.kind.axes == 1 else SHAPES[:1])
        ]

    def _refined(self, kind: Kind, node: ast.AST) -> Kind:
        if isinstance(node, ast.Constant) and kind.name in ("scalar", "value"):
            return Kind("number")
        if kind.name == "scalar":
            return Kind("block" if ast.unparse(node) in self.blocks else "position" if self._varies(node) else "size")
        return kind

    def _varies(self, node: ast.AST) -> bool:
        """Whether an expression differs from one program, or one step of a loop, to the next."""
        return bool(names_in(node) & self.positions or VARYING_CALLS.search(ast.unparse(node)))

    def _pieces(self) -> Iterator[Piece]:
        """A variable or a stride that is never read is a strong clue, so it costs nothing."""
        read, source = names_in(self.function), ast.unparse(self.function)
        for name, place in self.first_set.items():
            if kind := self.failed.kinds.get(f"{self.function.name}.{name}"):
                yield Piece(2 if name in read else 0, parse(name), self._refined(kind, parse(name)), place)
                strides = (f"{name}[{axis}]" for axis in range(kind.axes - 1) if kind.name == "strides")
                yield from (Piece(2.5 if each in source else 0, parse(each), Kind("size"), place) for each in strides)
        for node in self.places:
            is_short = isinstance(node, ast.BinOp | ast.Compare | ast.Call) and len(ast.unparse(node)) < 60
            if is_short and (kind := self.kind_of(node)):
                ready = max((self.first_set.get(name, -1) for name in names_in(node)), default=-1)
                yield Piece(2.5 if kind.name == "mask" else 3.5, node, kind, ready)

    def _leading_to_the_fault(self) -> set[int]:
        """The places of the statement that raised an error, and of every statement that it depends on."""
        places = {place for node, place in self.places.items() if self.numbers[node] in self.failed.unfinished[-1:]}
        for _ in self.statements if places else ():
            needed = {node.id for node, place in self.places.items() if place in places and isinstance(node, ast.Name)}
            places |= {place for place, each in enumerate(self.statements) if names_in(each, ast.Store) & needed}
        return places
