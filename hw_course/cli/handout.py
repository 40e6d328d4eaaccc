"""hw handout"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hw_course.cli import options
from hw_course.cli.output import print_json
from hw_kernels.errors import UsageError

AUTOGRADER = Path("autograder.zip")


def handout(
    folder: Annotated[Path | None, Argument(help="A new or empty folder.", show_default=False)] = None,
    course: options.Course = None,
    gradescope: Annotated[bool, Option("--gradescope", help=f"Write {AUTOGRADER} in this directory.")] = False,
    as_json: options.Json = False,
) -> None:
    """For instructors: write a repository for students, with no answers in it."""
    if not (folder or gradescope):
        raise UsageError("name a folder, as in `hw handout homework`, or give --gradescope")
    from hw_course.grade.syllabus import find_course_file, what_is_set
    from hw_course.handout.write import hand_out

    course_file, autograder = find_course_file(course), AUTOGRADER if gradescope else None
    syllabus = hand_out(folder, autograder, course_file)
    if as_json:
        paths = {"folder": folder, "autograder": autograder, "course": course_file}
        print_json({key: path and str(path) for key, path in paths.items()} | {"exercises": syllabus.exercises})
        return
    print(what_is_set(syllabus, course_file))
    if folder:
        print(f"Wrote {folder}. Read its README.md, and give the folder to your students.")
    if autograder:
        print(f"Wrote {autograder}. Upload it to Gradescope, where it gives the points for correctness.")
