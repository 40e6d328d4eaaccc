"""Match a syntax tree against a pattern, and copy a tree with changes. The top of rules.toml explains patterns."""

import ast
from collections.abc import Callable, Iterator
from typing import Any

Bindings = dict[str, Any]  # a pattern's variable -> the node that it stands for; "..." -> a call's other arguments


def rebuilt(tree: Any, swap: Callable[[ast.AST], Any] = lambda node: None) -> Any:
    """A copy of the tree. `swap` gives a node's replacement, which may be a list of nodes, or None to keep the node."""
    if isinstance(tree, list):
        parts = (rebuilt(each, swap) for each in tree)
        return [node for part in parts for node in (part if isinstance(part, list) else [part])]
    if not isinstance(tree, ast.AST):
        return tree
    if (new := swap(tree)) is not None:
        return new
    fields = {name: rebuilt(value, swap) for name, value in ast.iter_fields(tree)}
    return ast.copy_location(type(tree)(**fields), tree)


def parse(code: str) -> Any:
    """An expression, or else a statement."""
    (statement,) = ast.parse(code).body
    return statement.value if isinstance(statement, ast.Expr) else statement


def names_in(tree: ast.AST, use: type[ast.expr_context] = ast.Load) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def matches(pattern: Any, node: Any, bound: Bindings) -> bool:
    """Whether the node has the pattern's form. If so, `bound` receives what each variable stands for."""
    match pattern, node:
        case ast.Name(name), ast.expr() if name.isupper() and (len(name) == 1 or ast.unparse(node).isupper()):
            return bound.setdefault(name, node) is node or ast.unparse(bound[name]) == ast.unparse(node)
        case ast.Call(function, [*first, ast.Constant(value)]), ast.Call() if value is ...:
            bound["..."] = node.args[len(first) :], node.keywords
            return matches([function, *first], [node.func, *node.args[: len(first)]], bound)
        case list(), list():
            return len(pattern) == len(node) and all(matches(*pair, bound) for pair in zip(pattern, node, strict=True))
        case ast.AST(), ast.AST() if type(pattern) is type(node):
            return all(matches(value, getattr(node, name), bound) for name, value in ast.iter_fields(pattern))
    return pattern == node


def filled(pattern: Any, bound: Bindings) -> Any:
    """The pattern, with each variable replaced by the node that it stands for."""

    def swap(node: ast.AST) -> Any:
        match node:
            case ast.Call(function, [*first, ast.Constant(value)], keywords) if value is ...:
                args, old_keywords = bound["..."]
                by_name = {each.arg: each for each in (*old_keywords, *filled(keywords, bound))}
                return ast.Call(filled(function, bound), [*filled(first, bound), *args], list(by_name.values()))
        return bound.get(node.id) if isinstance(node, ast.Name) else None

    return rebuilt(pattern, swap)


def spelt_out(node: ast.AST) -> ast.AST | None:
    """A `swap` that turns `a += b` into `a = a + b`, so that the rules for expressions apply to it."""
    if not (isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name)):
        return None
    value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
    return ast.fix_missing_locations(ast.copy_location(ast.Assign([node.target], value), node))


def statements_in(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """In the order of the source, including those inside loops and branches."""
    for statement in body:
        yield statement
        yield from statements_in([*getattr(statement, "body", ()), *getattr(statement, "orelse", ())])
