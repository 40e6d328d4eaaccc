"""Find out whether two files hold the same kernel, apart from comments and names."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache

from hw_course.check.exercise import Exercise
from hw_course.check.templates import starting_code

NAME_FIELDS = {ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name"}


def fingerprint(exercise: Exercise, source: bytes, helpers: Iterable[bytes] = ()) -> str | None:
    """A hash of the longest kernel that is not in the template. Rewriting the launcher does not change the hash."""
    try:
        own = [each for each in functions(source) if each not in in_the_template(exercise)]
        if not any(is_kernel for is_kernel, _ in own):
            own += (each for helper in helpers for each in functions(helper))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    longest = max(own, key=lambda each: (each[0], len(each[1])), default=None)
    return hashlib.sha256(longest[1].encode()).hexdigest()[:16] if longest else None


def fingerprint_of_files(sources: Iterable[bytes]) -> str | None:
    """For a speed exercise, which has no template: a hash of all the kernels in the files that passed its check."""
    kernels = sorted(body for source in sources for is_kernel, body in functions(source) if is_kernel)
    return hashlib.sha256(repr(kernels).encode()).hexdigest()[:16] if kernels else None


@cache
def published(exercise: Exercise) -> frozenset[str | None]:
    """The fingerprints of the worked answers: the example, the tuned kernel, and any in other languages."""
    if exercise.is_speed:
        return frozenset({fingerprint_of_files(file.read_bytes() for file in exercise.answers)}) - {None}
    backends = exercise.home.glob(f"*/{exercise.name}.py")
    return frozenset(fingerprint(exercise, file.read_bytes()) for file in backends) - {None}


@cache
def in_the_template(exercise: Exercise) -> set[tuple[bool, str]]:
    return set(functions(starting_code(exercise)))


def functions(source: bytes) -> Iterator[tuple[bool, str]]:
    """For each function or method in the file: whether it is a kernel, and its body without names."""
    for top in ast.parse(source).body:
        for node in top.body if isinstance(top, ast.ClassDef) else [top]:
            if isinstance(node, ast.FunctionDef):
                yield any("jit" in ast.unparse(each) for each in node.decorator_list), without_names(node.body)


def without_names(body: list[ast.stmt]) -> str:
    """The code without its docstrings, and with each name replaced by the order in which it first appears."""
    numbers: dict[str, str] = {}
    code = ast.Module([each for each in body if not does_nothing(each)], [])
    for node in ast.walk(code):
        if field := NAME_FIELDS.get(type(node)):
            setattr(node, field, numbers.setdefault(getattr(node, field), f"_{len(numbers)}"))
    return ast.unparse(code)


def does_nothing(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Pass) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )
