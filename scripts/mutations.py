"""Small slips in a worked answer, each of which makes a mutant. scripts/mutants.py gives them to the checker."""

import ast
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from hw_course.check.course import course
from hw_course.check.templates import REGION

KINDS = ("block", "number", "operator", "mask", "stride", "name", "statement")
NUMBERS = ("16", "64", "1024")  # to write in place of a block size
OPERATORS = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult, ast.FloorDiv: ast.Mod,
    ast.Mod: ast.FloorDiv, ast.BitAnd: ast.BitOr, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq, ast.NotEq: ast.Eq,
}  # fmt: skip
FUNCTIONS = {"max": "min", "min": "max", "maximum": "minimum", "minimum": "maximum", "sum": "max", "exp": "exp2"}

Slip = tuple[str, ast.expr | ast.stmt, str]  # its kind, the code that it replaces, and the new code


class Mutant(NamedTuple):
    op: str
    kind: str
    label: str  # the line, with the slip marked as [[old → new]]
    source: str


def mutants_of(op: str) -> list[Mutant]:
    """Slips in the code that a student writes, and wrong block names in the launcher's grid."""
    source = course()[op].answer.read_text(encoding="utf-8")
    own_lines = {
        line
        for region in REGION.finditer(source)
        for line in range(*(source.count("\n", 0, end) + 1 for end in region.span("answer")))
    }
    functions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    blocks = sorted({each.arg for function in functions for each in function.args.args if each.arg.startswith("BLOCK")})
    slips = [slip for function in functions for slip in slips_in(function) if slip[1].lineno in own_lines]
    slips += [
        ("block", node, f'"{other}"')
        for node in ast.walk(functions[-1])
        if isinstance(node, ast.Constant) and node.value in blocks
        for other in blocks
        if other != node.value
    ]
    return [apply(op, source, slip) for slip in slips if slip[1].lineno == slip[1].end_lineno]


def apply(op: str, source: str, slip: Slip) -> Mutant:
    kind, node, new = slip
    lines = source.splitlines(keepends=True)
    line = lines[node.lineno - 1].encode()  # the columns of `ast` count bytes
    before, old, after = (
        piece.decode()
        for piece in (line[: node.col_offset], line[node.col_offset : node.end_col_offset], line[node.end_col_offset :])
    )
    lines[node.lineno - 1] = before + new + after
    label = f"{op}:{node.lineno}: {before.lstrip()}[[{old} → {new}]]{after.partition('  #')[0].rstrip()}"
    return Mutant(op, kind, label, "".join(lines))


def slips_in(function: ast.FunctionDef) -> Iterator[Slip]:
    parameters = [each.arg for each in function.args.args]
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    assigned = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            earlier = sorted({each.id for each in assigned if each.lineno < node.lineno})
            yield from wrong_names(node, parameters, earlier)
        elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
            yield from (("number", node, name) for name in parameters if name.startswith("BLOCK"))
            yield (
                "number",
                node,
                "0" if node.value == 1 else repr(node.value + 1 if node.value <= 0 else node.value * 2),
            )
        elif isinstance(node, ast.expr | ast.stmt):
            yield from wrong_operators(node)
            yield from wrong_masks(node)
            yield from wrong_statements(node)


def wrong_names(node: ast.Name, parameters: list[str], variables: list[str]) -> Iterator[Slip]:
    """A block size and a stride are each replaced by all the others. Any other name is replaced by one like it."""
    blocks = [name for name in parameters if name.startswith("BLOCK")]
    strides = [name for name in parameters if "stride" in name]
    pointers = [name for name in parameters if name.endswith("_ptr")]
    others = [name for name in parameters if name not in (*blocks, *strides, *pointers)]
    if node.id in blocks:
        yield from (("block", node, new) for new in (*blocks, *NUMBERS) if new != node.id)
    elif node.id in strides:
        alike = [name for name in strides if name.endswith("s") == node.id.endswith("s")]
        widths = [] if node.id.endswith("s") else [name for name in others if name in ("width", "K", "N", "H")]
        yield from (("stride", node, new) for new in (*alike, *widths) if new != node.id)
    for names in (pointers, others, variables):
        if node.id in names and (choices := [name for name in names if name != node.id]):
            yield "name", node, Random(f"{node.id} {node.col_offset}").choice(choices)
            break


def wrong_operators(node: ast.expr | ast.stmt) -> Iterator[Slip]:
    if isinstance(node, ast.BinOp) and (other := OPERATORS.get(type(node.op))):
        yield "operator", node, f"({ast.unparse(ast.BinOp(node.left, other(), node.right))})"
    if isinstance(node, ast.Compare) and (other := OPERATORS.get(type(node.ops[0]))):
        yield "operator", node, ast.unparse(ast.Compare(node.left, [other()], node.comparators))
    if isinstance(node, ast.Attribute) and node.attr in FUNCTIONS:
        yield "operator", node, f"tl.{FUNCTIONS[node.attr]}"
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        yield "operator", node, f"({ast.unparse(node.left)})"


def wrong_masks(node: ast.expr | ast.stmt) -> Iterator[Slip]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd):
        yield from (("mask", node, f"({ast.unparse(half)})") for half in (node.left, node.right))
    if isinstance(node, ast.Call) and any(each.arg == "mask" for each in node.keywords):
        keywords = [each for each in node.keywords if each.arg not in ("mask", "other")]
        yield "mask", node, ast.unparse(ast.Call(node.func, node.args, keywords))
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "tl.where":
        yield from (("mask", node, f"({ast.unparse(branch)})") for branch in node.args[1:])
    if isinstance(node, ast.Call) and ast.unparse(node) == "float('-inf')":
        yield "mask", node, "0.0"


def wrong_statements(node: ast.expr | ast.stmt) -> Iterator[Slip]:
    if isinstance(node, ast.AugAssign):
        yield "statement", node, f"{ast.unparse(node.target)} = {ast.unparse(node.value)}"
    if isinstance(node, ast.AugAssign | ast.Expr):
        yield "statement", node, "pass"
    if isinstance(node, ast.Call) and ast.unparse(node).endswith(".to(tl.float32)"):
        yield "statement", node, ast.unparse(node).removesuffix(".to(tl.float32)")
