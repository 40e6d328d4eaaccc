"""hw explain"""

import sys
from contextlib import suppress
from typing import Annotated

from typer import Argument, Option

from hw_course.check.course import course
from hw_course.cli.output import console
from hw_course.harness.child import warm_up
from hw_course.teach.traces import TRACES
from hw_kernels.errors import UsageError, suggest
from hw_kernels.files import DEFAULT_FOLDER


def explain(
    topic: Annotated[str | None, Argument(help="A first step, or a Triton exercise.", show_default="list them")] = None,
    kernels: Annotated[str, Option(help="The folder that holds your kernel.")] = DEFAULT_FOLDER,
    program: Annotated[str | None, Option(help="Draw this program alone, as in 2 or 1,0.", show_default="all")] = None,
) -> int:
    """Work through a small case of a topic, or draw what each program of your kernel reads and writes."""
    if topic is None:
        list_topics()
    elif topic not in course():
        raise UsageError(f"there is no topic '{topic}'; {suggest(topic, course(), '`hw explain` lists them')}")
    elif topic in TRACES:
        if program is not None or kernels != DEFAULT_FOLDER:
            raise UsageError(f"--kernels and --program are for Triton exercises, and '{topic}' is a first step")
        show_trace(topic)
    else:
        warm_up()
        from hw_course.teach.accesses import show_accesses

        return show_accesses(topic, kernels, console(), program)
    return 0


def list_topics() -> None:
    for topic, exercise in course().items():
        if topic in TRACES:
            print(f"hw explain {topic:<16}{exercise.idea}")
    print(f"hw explain {'NAME':<16}For a Triton exercise: what each program of your kernel reads and writes")


def show_trace(topic: str) -> None:
    question, *answer = TRACES[topic]()
    print(question, end="\n\n")
    if sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(EOFError):
            input("Make your prediction, and then press Enter. ")
        print()
    print(*answer, sep="\n")
