"""The docs and the lessons say what the product does."""

import re
import shlex
import subprocess
import sys

import pytest
import typer

import course_figures
import figures
from hw_course.check.course import course, resolve
from hw_course.cli import app
from lessons import ROOT, SAMPLE, Reader
from scratch_reference import OPS
from tables import result

LESSONS = course_figures.lessons()
PAGES = sorted({*figures.PAGES, *ROOT.glob("hw_*/README.md"), ROOT / "hw_llm_decode/serving/README.md"})
RUN = [ROOT / "README.md", *LESSONS]


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def test_the_figures_are_those_of_the_results():
    for page in figures.PAGES:
        text = page.read_text(encoding="utf-8")
        assert figures.filled(text) == text, "run scripts/figures.py"
    for file, draw in figures.CHARTS.items():
        assert file.read_text(encoding="utf-8") == draw(), "run scripts/figures.py"


@each_of(PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(target))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.slow
@each_of(RUN)
def test_the_samples_run_and_print_what_is_shown(page):
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/lessons.py", "--check", page], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.gpu
def test_the_samples_that_need_a_gpu_run_on_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = [sample for page in LESSONS for sample in SAMPLE.finditer(page.read_text(encoding="utf-8"))]
    code = [sample["body"] for sample in samples if (sample["value"], sample["language"]) == ("a GPU", "python")]
    assert code
    for body in code:
        Reader().python(body)


@each_of(PAGES)
def test_the_commands_in_the_text_exist(page):
    """Those in a sentence or a table, and those that need what a test lacks. Words in capitals stand for others."""
    text, group = page.read_text(encoding="utf-8"), typer.main.get_command(app)
    for inline, line in re.findall(r"`hw (\w[^`]*)`|^hw (\w.*)", text, re.MULTILINE):
        name, *words = shlex.split(inline or line, comments=True)
        if not name.isupper():
            flags = {flag for parameter in group.commands[name].params for flag in parameter.opts}
            assert {word for word in words if word.startswith("--")} <= {*flags, "--help"}
        if name in ("check", "explain", "sweep") and words and words[0].islower() and words[0][0] != "-":
            resolve(words[:1], [*course(), *OPS, *re.findall(r"our_exercises/(\w+)\.toml", text)])


def test_each_lesson_leads_to_the_next():
    for lesson, following in zip(LESSONS, [*LESSONS[1:], course_figures.LESSONS / "README.md"], strict=True):
        (path,) = re.findall(r"Next: \[.*\]\(([^)#]*)", prose(lesson))
        assert (lesson.parent / path).resolve() == following


@each_of(LESSONS)
def test_a_lesson_is_short(page):
    assert len(re.findall(r"[A-Za-z]{2,}", re.sub(r"\]\(.*?\)", "", page.read_text(encoding="utf-8")))) <= 1400


def test_a_term_is_defined_once_and_before_it_is_used():
    everyday = {"gather", "head", "layout", "pass", "position", "prompt", "request", "temperature", "value"}
    glossed_in_passing = {"attention", "batch", "bias", "mlp"}
    earlier, terms = "", set()
    for lesson in LESSONS:
        text = " ".join(course_figures.sentences(lesson)).lower().rpartition("next:")[0]
        for term in re.findall(r"\*\*(.*?)\*\*", text):
            assert term not in terms, term
            assert term in everyday | glossed_in_passing or not re.search(rf"\b{re.escape(term)}s?\b", earlier), term
            terms.add(term)
        earlier += re.sub(r"`[^`]*`", "", text)
    assert len(terms) > 50


def test_the_round_figures_for_an_h100_are_near_the_measured_ones():
    machine = result("deepseek-v2-lite")["machine"]
    rates = {float(rate) for lesson in LESSONS for rate in re.findall(r"\b(?!1e)\d+e12", lesson.read_text("utf-8"))}
    assert sorted(rates) == pytest.approx([machine["bytes_per_s"], machine["flops_per_s"]], rel=0.05)
