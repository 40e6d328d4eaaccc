"""Templates are the examples with their marked regions cut out. `python -m hw_course.check.templates` remakes them."""

import re
import textwrap
from pathlib import Path

from hw_course.check.course import course
from hw_kernels.errors import UserError

REGION = re.compile(
    r"^(?P<indent> *)# SOLUTION: (?P<hint>.*\n(?: *#.*\n)*)(?P<answer>(?:.*\n)*?) *# END SOLUTION\n", re.MULTILINE
)
LAYOUT = """\
The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
"""


def template_of(name: str) -> str:
    def todo(region: re.Match[str]) -> str:
        indent, hint = region["indent"], " ".join(region["hint"].replace("#", " ").split())
        comment = textwrap.fill(f"TODO: {hint}", 120, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")
        return f'{comment}\n{indent}raise NotImplementedError("TODO: put your code in place of this line")\n'

    source = REGION.sub(todo, course()[name].answer.read_text(encoding="utf-8"))
    layout = LAYOUT if "@triton.jit" in source else ""
    return source.replace('\n"""\n', f'\n\n{layout}Check it with `hw check {name}`; --hint and --debug help.\n"""\n', 1)


def regenerate() -> None:
    for folder in {each.template.parent for each in course().values()}:
        folder.mkdir(exist_ok=True)
        (folder / "__init__.py").write_text('"""Made from `example` by `python -m hw_course.check.templates`."""\n')
    for name, each in course().items():
        each.template.write_text(template_of(name), encoding="utf-8")


def copy_templates(folder: Path) -> list[Path]:
    """Give the folder the exercises that it lacks, and return their files. Nothing is ever overwritten."""
    added = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in course():
            file = folder / f"{name}.py"
            if not file.exists():
                with file.open("xb") as copy:
                    copy.write(course()[name].template.read_bytes())
                added.append(file)
    except OSError as error:
        raise UserError(f"cannot write {error.filename}: {error.strerror}") from error
    return added


if __name__ == "__main__":
    regenerate()
