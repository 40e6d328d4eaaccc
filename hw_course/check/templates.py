"""Templates are the examples with their marked regions cut out. `python -m hw_course.check.templates` remakes them."""

import re
import textwrap
from pathlib import Path

from hw_course.check.course import TEMPLATES, course
from hw_kernels.errors import UserError
from hw_kernels.languages import LANGUAGES, Language

REGION = re.compile(
    r"^(?P<indent> *)(?P<mark>#|//) SOLUTION: (?P<hint>.*\n(?: *(?P=mark) .*\n)*)"
    r"(?P<answer>(?:.*\n)*?) *(?P=mark) END SOLUTION\n",
    re.MULTILINE,
)
IN_ITS_PLACE = {
    "#": 'raise NotImplementedError("TODO: put your code in place of this line")',
    "//": 'static_assert(false, "TODO: put your code in place of this line");',
}
LAYOUT = """\
The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
"""


def template_of(name: str, language: Language | None = None) -> str:
    def todo(region: re.Match[str]) -> str:
        indent, mark = region["indent"], region["mark"]
        hint, margin = " ".join(re.sub(rf"(?m)^ *{mark}", "", region["hint"]).split()), f"{indent}{mark} "
        comment = textwrap.fill(f"TODO: {hint}", 120, initial_indent=margin, subsequent_indent=margin)
        return f"{comment}\n{indent}{IN_ITS_PLACE[mark]}\n"

    answer = language.answers[name] if language else course()[name].answer
    source = REGION.sub(todo, answer.read_text(encoding="utf-8"))
    layout = LAYOUT if "@triton.jit" in source else ""
    check = f"`hw check {name} --kernels FOLDER`." if language else f"`hw check {name}`; --hint and --debug help."
    return source.replace('\n"""\n', f'\n\n{layout}Check it with {check}\n"""\n', 1)


def templates(language: Language | None = None) -> dict[str, Path]:
    """Where each is kept. Without a language: those of the course, in Python and Triton."""
    if language:
        files, answers = {name: TEMPLATES / language.name / f"{name}.py" for name in course()}, language.answers
        return {name: file for name, file in files.items() if name in answers or file.exists()}
    return {name: each.template for name, each in course().items()}


def regenerate() -> None:
    for language in (None, *LANGUAGES.values()):
        origin = (
            f'"""Made from `{language.name if language else "example"}` by `python -m hw_course.check.templates`."""\n'
        )
        for name, file in templates(language).items():
            file.parent.mkdir(exist_ok=True)
            file.with_name("__init__.py").write_text(origin)
            file.write_text(template_of(name, language), encoding="utf-8")


def copy_templates(folder: Path, language: Language | None = None) -> list[Path]:
    """Give the folder the exercises that it lacks, and return their files. Nothing is ever overwritten."""
    added = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for template in templates(language).values():
            file = folder / template.name
            if not file.exists():
                with file.open("xb") as copy:
                    copy.write(template.read_bytes())
                added.append(file)
    except OSError as error:
        raise UserError(f"cannot write {error.filename}: {error.strerror}") from error
    return added


if __name__ == "__main__":
    regenerate()
