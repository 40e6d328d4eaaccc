"""The files of a handout. Only the files listed here are copied, so no other file of the clone can leak."""

from fnmatch import fnmatch
from pathlib import Path

from hw_course.check.course import course_in, packaged
from hw_course.check.exercise import PRACTICE_LIST, Exercise, load_own_cases
from hw_course.check.own_folder import OWN_FOLDER
from hw_course.check.templates import starting_code
from hw_course.grade.syllabus import DEFAULT_FILE, Syllabus
from hw_course.handout.notebook import notebook
from hw_course.handout.pages import for_handout, readme
from hw_kernels.edition import EDITION
from hw_kernels.errors import UnavailableError
from hw_kernels.files import DEFAULT_FOLDER
from hw_kernels.languages import LANGUAGES

Kit = dict[str, bytes]  # by path, with forward slashes

ROOT = Path(__file__).parents[2]
TAKEN = {  # a folder -> the files to take from it; ** is any depth
    ".": "LICENSE pyproject.toml requirements-*.lock benchmark.sh demo.py .gitattributes .streamlit/config.toml",
    "scripts": "environment.sh",
    "docs": "**/*.md *.png *.svg",
    "scratch_reference": "*.py",
    "hw_asr": "*.py README.md",
    "hw_llm_decode": "*.py serving/*.py **/README.md",
    "hw_course": "*.py */*.py */templates/* cases/mistakes/*.py teach/policies/*.py compare/recorded/*.json",
    "hw_course/check": "*.toml exercises/*.toml",
    "hw_course/search": "rules.toml",
    "hw_course/bench": "page.txt samples/*",
    "hw_course/harness": "spelling/*",
    "hw_course/demo": "pages/*.py pages/*.css pages/*.js launcher/demo.py launcher/.streamlit/config.toml",
    "hw_course/lessons": "**/*.md **/*.svg **/*.txt",
    "kernels/hw_kernels": "*.py cpu/*.py library/*.py template/**/__init__.py",
    **{f"kernels/hw_kernels/{language}": "__init__.py runtime.py *.cuh" for language in LANGUAGES},
}
LEFT_OUT = (
    "hw_course/labs/*",  # the labs' slow matmuls would give away most of `linear`
    "*/my_*/*",
    "docs/architecture.md",
    "docs/class.md",
)
GITIGNORE = b"__pycache__/\n.*_cache/\n.venv/\n.verdicts/\nhw_failures/\nhw_slurm/\n/site/\n"
DEFAULT_COURSE = b"# Every key has its default. README.md gives the exercises and the points.\n"


def require_clone() -> None:
    if not (EDITION.answers and (ROOT / "benchmark.sh").exists()):
        raise UnavailableError("`hw handout` needs a clone of the course, and this is a handout or an installed wheel")


def make_kit(syllabus: Syllabus, course_file: Path | None) -> Kit:
    load_own_cases(syllabus.own_exercises)  # so that an error in those files never reaches a student
    kit = {file.relative_to(ROOT).as_posix(): file.read_bytes() for file in taken()} | templates()
    kit = {path: content for path, content in kit.items() if not any(fnmatch(path, each) for each in LEFT_OUT)}
    to_begin = (each for each in (*packaged().values(), *syllabus.own_exercises) if not each.is_speed)
    kit |= {f"{DEFAULT_FOLDER}/{each.name}.py": starting_code(each) for each in to_begin}
    practice = (name for name in packaged() if name not in (*syllabus.exercises, *syllabus.modules))
    for exercise in syllabus.own_exercises:
        kit |= own_files(exercise)
    kit |= {
        ".gitignore": GITIGNORE,
        "AGENTS.md": Path(__file__).with_name("for_assistants.md").read_bytes(),
        "colab.ipynb": notebook().encode(),
        f"hw_course/check/{PRACTICE_LIST.name}": "\n".join(practice).encode(),
        "README.md": readme(syllabus).encode(),
        DEFAULT_FILE.name: course_file.read_bytes() if course_file else DEFAULT_COURSE,
    }
    pages = [path for path in kit if path.endswith(".md") and path != "README.md"]
    return kit | {page: for_handout(page, kit[page].decode(), kit.keys()).encode() for page in pages}


def taken() -> list[Path]:
    patterns = (f"{folder}/{pattern}" for folder, listed in TAKEN.items() for pattern in listed.split())
    return sorted(file for pattern in patterns for file in ROOT.glob(pattern) if file.is_file())


def templates() -> Kit:
    """The templates of the packaged exercises, in every language. The lessons use them all, whichever are marked."""
    everything = (each for language in (None, *LANGUAGES.values()) for each in course_in(language).values())
    return {each.template.relative_to(ROOT).as_posix(): starting_code(each) for each in everything if not each.is_own}


def own_files(exercise: Exercise) -> Kit:
    """Every file of an instructor's exercise except the answer."""
    files = exercise.definition, exercise.definition.with_suffix(".toml")
    copied = {f"{OWN_FOLDER}/{file.name}": file.read_bytes() for file in files}
    return copied | {f"{OWN_FOLDER}/template/{exercise.name}.py": starting_code(exercise)}
