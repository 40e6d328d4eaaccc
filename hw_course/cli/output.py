"""Results go to standard output; progress and complaints go to standard error."""

import json
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from hw_course.reports.document import Document, Part
from hw_course.reports.terminal import show
from hw_kernels.errors import KernelError

if TYPE_CHECKING:
    from hw_llm_decode.loading import Model

M = TypeVar("M", bound="Model")


def console(stderr: bool = False) -> Console:
    """Markup and emoji codes are off, so that a transcript or a file name is printed as it is."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 120
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def complain(message: str) -> None:
    console(stderr=True).print(f"error: {' '.join(message.splitlines())}", style="red", soft_wrap=True)


def remark(message: str) -> None:
    console(stderr=True).print(message, style="dim", soft_wrap=True)


def show_parts(*parts: Part) -> None:
    show(Document(parts=parts), console())


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def print_json_list(rows: Iterable[Any], file: TextIO) -> None:
    """Print each row as it comes. If an error ends the rows early, those printed so far are still a whole document."""
    before = "["
    try:
        for row in rows:
            print(before, textwrap.indent(json.dumps(row, indent=2), "  "), sep="\n", end="", file=file, flush=True)
            before = ","
    finally:
        if before == ",":
            print("\n]", file=file)


class Activity:
    """What is being done now, for how long, and how many steps it has taken. In a log, a line for each stage."""

    def __init__(self, progress: Progress) -> None:
        self.progress, self.task, self.steps = progress, progress.add_task("", steps=""), 0
        self.scopes: set[str] = set()

    def stage(self, name: str) -> None:
        self.steps = 0
        self.progress.reset(self.task, description=name, steps="")
        if self.progress.disable:
            remark(f"{name} ...")

    def at(self, scope: str) -> None:
        """In a log, each scope is named only the first time."""
        self.progress.update(self.task, steps=f"step {self.steps}, {scope}")
        if self.progress.disable and scope not in self.scopes:
            self.scopes.add(scope)
            remark(f"  {scope} ...")

    def report(self, state: str) -> None:
        """Say how far the stage has come. In a log, each report is a line."""
        self.progress.update(self.task, steps=state)
        if self.progress.disable:
            remark(f"  {state}")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Take the progress line off the terminal while a result is printed there."""
        if self.progress.disable:
            yield
            return
        self.progress.stop()
        yield
        self.progress.start()

    def tick(self, *_: Any) -> None:
        self.steps += 1
        self.progress.update(self.task, steps=f"step {self.steps}")


@contextmanager
def working() -> Iterator[Activity]:
    """Show progress. Whatever a kernel prints meanwhile goes to standard error too, and so cannot spoil JSON."""
    columns = SpinnerColumn(), TextColumn("{task.description}  {task.fields[steps]}", markup=False), TimeElapsedColumn()
    progress = Progress(
        *columns, console=console(stderr=True), transient=True, refresh_per_second=4, disable=not sys.stderr.isatty()
    )
    with redirect_stdout(sys.stderr), progress:
        yield Activity(progress)


def narrated(model: M, activity: Activity) -> M:
    """An interpreted layer can take many seconds. For such a plan, say which one is running."""
    remark_on_plan(model, activity)
    if not (model.plan.has_kernels and model.weights.device.type == "cpu"):
        return model
    from hw_kernels.plan import Plan

    def watcher(slot: Any, op: Callable[..., Any]) -> Callable[..., Any]:
        def announced(*args: Any, **kwargs: Any) -> Any:
            activity.at(slot.scope)
            return op(*args, **kwargs)

        return announced

    return model.with_plan(Plan(model.plan.text, watcher))


def remark_on_plan(model: "Model", activity: Activity) -> None:
    from hw_course.check.in_plans import failed_kernels

    for kernel in failed_kernels(model.plan, model.tables, str(model.weights.device), activity.stage):
        if kernel.verdict.stopped and kernel.op in model.plan.policies:  # the server would only hang or crash too
            raise KernelError(str(kernel))
        console(stderr=True).print(f"warning: {kernel}, so the result may be wrong.", style="yellow", soft_wrap=True)
    if todo := model.plan.unfinished(model.scopes):
        remark(f"Still TODO, and so not run from your folder: {', '.join(todo)}.")
    if model.plan.has_kernels and model.weights.device.type == "cpu":
        remark("Without a GPU, kernels run in Triton's interpreter: slowly, but with the same results.")
