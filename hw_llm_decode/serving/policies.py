"""Whose code makes the server's four decisions. These policies are plain Python, and each is an exercise.

A plan supplies them as it supplies ops: `my_kernels` gives all that are finished, and `schedule=my_kernels` gives one.
The others are the worked answers in example/. A handout has no worked answers, and uses basic.py in their place.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

from hw_kernels.edition import HAS_ANSWERS
from hw_kernels.files import POLICIES, LoadError, run_file, todo_line
from hw_llm_decode.serving.rules import watched

if TYPE_CHECKING:
    from hw_kernels.plan import Plan
    from hw_llm_decode.serving.step import Step


class Allocator(Protocol):
    empty: list[int]

    def take(self) -> int: ...
    def share(self, page: int) -> None: ...
    def give_back(self, page: int, has_prefix: bool) -> None: ...


class Prefixes(Protocol):
    def key_after(self, previous: Hashable, tokens: tuple[int, ...]) -> Hashable: ...
    def remember(self, key: Hashable, page: int) -> None: ...
    def forget(self, page: int) -> None: ...
    def holds(self, page: int) -> bool: ...
    def lookup(self, keys: Sequence[Hashable]) -> list[int]: ...


CLASSES = {"page_allocator": Allocator, "prefix_table": Prefixes}


def built_in(name: str) -> Any:
    module = f"example.{name}" if HAS_ANSWERS else "basic"
    return getattr(import_module(f"hw_llm_decode.serving.{module}"), POLICIES[name])


def load_policy(file: Path) -> Any:
    """A student's function or class. An error or an endless loop in it becomes one line that says where."""
    code = run_file(file, POLICIES[file.stem])
    if file.stem not in CLASSES:
        return watched(code, file)
    required = CLASSES[file.stem]
    methods = [name for name in vars(required) if not name.startswith("_")]

    def make() -> Any:
        instance = watched(code, file)()
        if missing := [name for name in (*methods, *required.__annotations__) if not hasattr(instance, name)]:
            raise LoadError(f"{file}: the server needs `{missing[0]}`, which your {POLICIES[file.stem]} does not have")
        for name in methods:
            setattr(instance, name, watched(getattr(instance, name), file))
        return instance

    return make


@dataclass(frozen=True)
class Policies:
    page_allocator: Callable[[], Allocator] = field(default_factory=lambda: built_in("page_allocator"))
    prefix_table: Callable[[], Prefixes] = field(default_factory=lambda: built_in("prefix_table"))
    schedule: Callable[["Step"], None] = field(default_factory=lambda: built_in("schedule"))
    accept_draft: Callable[[Sequence[int], Sequence[int]], list[int]] = field(
        default_factory=lambda: built_in("accept_draft")
    )

    @classmethod
    def of(cls, plan: "Plan") -> Self:
        return cls(**{name: load_policy(folder.policies[name]) for name, folder in plan.policies.items()})


def whose_policies(plan: "Plan", unused: Collection[str] = ()) -> Iterator[str]:
    """Say whose code a server runs under this plan. `unused` names the policies that it never needs."""
    needed, own = [name for name in POLICIES if name not in unused], plan.policies
    if files := [str(own[name].policies[name]) for name in needed if name in own]:
        yield f"The server runs your {', '.join(files)}."
    others = [name for name in needed if name not in own]
    todo = [
        name for name in others if any(todo_line(rule.policies[name]) for rule in plan.rules if name in rule.policies)
    ]
    if todo:
        yield f"Still TODO, and so not run from your folder: {', '.join(todo)}."
    if others and not HAS_ANSWERS:
        yield f"The server runs only a basic version of {', '.join(others)}."
