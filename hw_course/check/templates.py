"""A template is a worked answer with its marked regions cut out. Run this module to rewrite the backend `template`."""

import re
import textwrap
from pathlib import Path

from hw_course.check.course import KERNELS_HOME, course_in
from hw_course.check.exercise import Exercise
from hw_course.check.sources import imports
from hw_kernels.errors import UserError
from hw_kernels.files import parsed
from hw_kernels.languages import LANGUAGES, Language

REGION = re.compile(
    r"^(?P<indent> *)(?P<mark>#|//) SOLUTION: (?P<hint>.*\n(?: *(?P=mark) .*\n)*)"
    r"(?P<answer>(?:.*\n)*?) *(?P=mark) END SOLUTION\n",
    re.MULTILINE,
)
STRAY_MARK = re.compile(r"(#|//) *(END +)?SOLUTION", re.IGNORECASE)  # a mistyped mark would leave an answer in place
IN_ITS_PLACE = {
    "#": 'raise NotImplementedError("TODO: put your code in place of this line")',
    "//": 'static_assert(false, "TODO: put your code in place of this line");',
}
LAYOUT = """\
The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
"""


def template_of(exercise: Exercise) -> str:
    """The worked answer, with a TODO in place of each marked region."""

    def todo(region: re.Match[str]) -> str:
        indent, mark = region["indent"], region["mark"]
        hint, margin = " ".join(re.sub(rf"(?m)^ *{mark}", "", region["hint"]).split()), f"{indent}{mark} "
        comment = textwrap.fill(f"TODO: {hint}", 120, initial_indent=margin, subsequent_indent=margin)
        return f"{comment}\n{indent}{IN_ITS_PLACE[mark]}\n"

    name, answer = exercise.name, exercise.answer
    if parsed(answer.read_bytes()) is None:
        raise UserError(f"{answer} is not valid Python; `hw check {name} --solution` says where")
    source, regions = REGION.subn(todo, answer.read_text(encoding="utf-8-sig").removesuffix("\n") + "\n")
    if not regions or STRAY_MARK.search(source):
        raise UserError(f"{answer}: put the code to cut out between `# SOLUTION: a hint` and `# END SOLUTION`")
    helpers = [each for each in imports(source.encode()) if answer.with_stem(each).exists()]
    if helpers and exercise.is_own:
        raise UserError(f"{answer}: students do not get {helpers[0]}.py, so move its code into this file")
    layout = LAYOUT if "@triton.jit" in source else ""
    how = " --kernels FOLDER`." if exercise.language else "`. If you are stuck, add --hint or --debug."
    return source.replace('\n"""\n', f'\n\n{layout}Check your work with `hw check {name}{how}\n"""\n', 1)


def starting_code(exercise: Exercise) -> bytes:
    """The file that a student starts from. It is made from the answer, or read as it is in a handout (no answers)."""
    return template_of(exercise).encode() if exercise.answer.exists() else exercise.template.read_bytes()


def regenerate() -> None:
    """Write the backend `template`, which has the packaged ops."""
    for language in (None, *LANGUAGES.values()):
        origin = (
            f'"""Made from `{language.name if language else "example"}` by `python -m hw_course.check.templates`."""\n'
        )
        for exercise in (each for each in course_in(language).values() if each.home == KERNELS_HOME):
            exercise.template.parent.mkdir(exist_ok=True)
            exercise.template.with_name("__init__.py").write_text(origin)
            exercise.template.write_text(template_of(exercise), encoding="utf-8")


def copy_templates(folder: Path, language: Language | None = None) -> list[Path]:
    """Copy the missing templates into the folder, and return the new files. An empty file counts as missing."""
    added, templates = [], {folder / f"{name}.py": starting_code(each) for name, each in course_in(language).items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, template in templates.items():
            if not (file.exists() and file.stat().st_size):
                unfinished = folder / ".template.part"  # so that an interruption cannot leave half an exercise
                unfinished.write_bytes(template)
                unfinished.replace(file)
                added.append(file)
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from error
    return added


if __name__ == "__main__":
    regenerate()
