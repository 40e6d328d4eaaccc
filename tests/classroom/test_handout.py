"""`hw handout`, and a student's life in what it writes."""

import ast
import errno
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from hw_course.bench.data import SAMPLES
from hw_course.check.course import course, course_in, set_by
from hw_course.check.templates import REGION
from hw_course.handout import kit, write
from hw_course.handout.kit import ROOT
from hw_course.handout.pages import CANNOT_RUN
from hw_course.handout.write import hand_out
from hw_kernels.backends import PACKAGE
from hw_kernels.languages import LANGUAGES

FEW = ["masks", "gelu", "mlp"]  # a first step, a kernel and a layer


def course_file(folder, exercises, more=""):
    (folder / "set.toml").write_text(f"exercises = {json.dumps(exercises)}\n{more}", encoding="utf-8")
    return folder / "set.toml"


def handout_of(folder, exercises, more=""):
    hand_out(folder / "homework", None, course_file(folder, exercises, more))
    return folder / "homework"


def files_in(folder):
    return {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}


def inside(handout, *command):
    """Runs the handout's own code, as its launchers do, though this environment has the clone installed."""
    own = {"PYTHONPATH": os.pathsep.join(map(str, [handout, handout / "kernels"])), "PYTHON": sys.executable}
    return subprocess.run(command, cwd=handout, env=os.environ | own, capture_output=True, text=True)


def its_hw(handout, *arguments):
    return inside(handout, sys.executable, "-P", "-m", "hw_course", *arguments)


def json_of(done, code=0):
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    return handout_of(tmp_path_factory.mktemp("untouched"), FEW)


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    handout = handout_of(tmp_path_factory.mktemp("solved"), FEW)
    for name in FEW:
        shutil.copy(course()[name].answer, handout / "my_kernels")
    return handout


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """With every exercise, and with autograder.zip beside it."""
    folder = tmp_path_factory.mktemp("whole")
    hand_out(folder / "homework", folder / "autograder.zip", course_file(folder, list(course())))
    return folder / "homework"


def squeezed(text):
    """Without comments or spaces, so that a quotation is found however it is laid out."""
    return re.sub(r"(?m)(?:^| )(?:#|//) [A-Za-z].*|\s", "", text)


def secrets():
    """Every marked region, and every kernel of `tuned` and `track`."""
    answers = [each.answer for each in course_in(None).values()]
    for file in (*answers, *(file for language in LANGUAGES.values() for file in language.answers.values())):
        regions = [region["answer"] for region in REGION.finditer(file.read_text(encoding="utf-8"))]
        assert regions, file
        yield from ((file, squeezed(region)) for region in regions)
    for file in (*(PACKAGE / "tuned").rglob("*.py"), *(PACKAGE / "track").glob("*.py")):
        source = file.read_text(encoding="utf-8")
        kernels = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef) and node.decorator_list)
        yield from ((file, squeezed(ast.get_source_segment(source, kernel))) for kernel in kernels)


def leaks(contents):
    texts = {name: squeezed(content.decode(errors="replace")) for name, content in contents.items()}
    return {(file, name) for file, secret in secrets() for name, text in texts.items() if secret in text}


def test_no_answer_and_no_tuned_kernel_is_handed_out(whole):
    assert not leaks({name: file.read_bytes() for name, file in files_in(whole).items()})
    with ZipFile(whole.with_name("autograder.zip")) as archive:
        assert not leaks({name: archive.read(name) for name in archive.namelist()})


@pytest.mark.parametrize("file", ["docs/languages/cuda.md", "kernels/hw_kernels/tuned/route.py"])
def test_a_leak_would_be_found(file):
    assert leaks({file: (ROOT / file).read_bytes()})


def test_of_the_course_package_only_answers_and_the_instructors_tools_are_left_out(whole):
    left_out = files_in(ROOT / "hw_course").keys() - files_in(whole / "hw_course").keys()
    assert [name for name in left_out if not re.match(r"teach/example/|labs/|handout/|.*__pycache__/", name)] == []


@pytest.mark.parametrize("package", ["hw_asr", "hw_llm_decode", "scratch_reference"])
def test_the_models_are_handed_out_whole(untouched, package):
    files = (file for file in (ROOT / package).rglob("*.py") if file.parent.name != "example")
    assert [file for file in files if not (untouched / file.relative_to(ROOT)).exists()] == []


def test_the_server_runs_on_basic_policies_and_on_the_students(small, tmp_path):
    handout = handout_of(tmp_path, ["serving"])
    shutil.copy(course()["schedule"].answer, handout / "my_kernels")
    done = its_hw(handout, "generate", "t5 t6", "t9", "--model", small("llama")[1], "--raw", "--max-new-tokens", "3")
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    assert "runs your my_kernels/schedule.py." in done.stderr
    assert "only a basic version of page_allocator, prefix_table." in done.stderr


def test_stray_files_stay_behind(tmp_path, monkeypatch):
    strays = ["my_kernels/rope.py", "marks/a.md", ".venv/a.py", ".git/HEAD", "tests/a.py", "hw_course/my_kernels/a.py"]
    for name in ("benchmark.sh", "hw_asr/__pycache__/a.pyc", *strays):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("stray" * (name != "benchmark.sh"))
    monkeypatch.setattr(kit, "ROOT", tmp_path)
    monkeypatch.setattr(kit, "templates", dict)
    assert b"stray" not in [file.read_bytes() for file in files_in(handout_of(tmp_path, FEW)).values()]


@pytest.mark.parametrize("which", ["whole", "untouched"])
def test_links_lead_somewhere(which, request):
    for page in request.getfixturevalue(which).rglob("*.md"):
        prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"))
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", prose):
            assert (page.parent / path).exists(), (page, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", (page.parent / path).read_text(encoding="utf-8"))
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_gives_the_course_and_its_title_stays_text(tmp_path):
    more = 'title = "<b>CS\\n*7*</b> {{ é }}"\n[points]\nspeed = 12.5\n[speed]\nzero = 4\n'
    handout = handout_of(tmp_path, FEW, more)
    readme = (handout / "README.md").read_text(encoding="utf-8")
    assert readme.startswith("# \\<b\\>CS \\*7\\*\\</b\\> {{ é }}\n")
    assert re.findall(r"\(my_kernels/(\w+)", readme) == FEW and "| 12.5 |" in readme and "4 times" in readme
    assert (handout / "course.toml").read_bytes() == (tmp_path / "set.toml").read_bytes()
    assert "my_kernels" not in (handout / ".gitignore").read_text()


def test_it_says_where_the_exercises_came_from(hw, tmp_path):
    code, out, _ = hw("handout", "first")
    assert code == 0 and "the defaults" in out
    marked = re.findall(r"\(my_kernels/(\w+)", Path("first/README.md").read_text(encoding="utf-8"))
    assert set(marked) == {*set_by("asr"), *set_by("llm")}
    assert {file.stem for file in Path("first/my_kernels").iterdir()} == set(course_in(None))
    course_file(tmp_path, FEW).rename("course.toml")
    written = json.loads(hw("handout", "second", "--json")[1])
    assert written == {"folder": "second", "autograder": None, "course": "course.toml", "exercises": FEW}


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        ([], 2, "name a folder"),
        (["."], 1, "is not empty"),
        (["set.toml"], 1, "Not a directory"),
        (["new", "--course", "set.toml"], 1, "did you mean 'gelu'"),
        (["new", "--course", "absent.toml"], 1, "No such file"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(hw, tmp_path, arguments, code, complaint):
    file = course_file(tmp_path, ["gelo"])
    exit_code, _, error = hw("handout", *arguments)
    assert (exit_code, error.count("\n")) == (code, 1) and complaint in error
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize("was_there", [True, False])
def test_a_full_disk_leaves_nothing_half_written(hw, tmp_path, monkeypatch, was_there):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if was_there:
        Path("homework").mkdir()
    monkeypatch.setattr(write.ZipFile, "writestr", full)
    assert hw("handout", "homework", "--gradescope")[0] == 1
    assert [file.name for file in tmp_path.rglob("*")] == ["homework"] * was_there


def test_a_wheel_is_no_clone(hw, tmp_path, monkeypatch):
    monkeypatch.setattr(kit, "ROOT", tmp_path)
    code, _, error = hw("handout", "homework")
    assert code == 3 and "needs a clone" in error


def test_the_installed_clone_lends_the_handout_no_answers(untouched):
    assert "ModuleNotFoundError" in inside(untouched, sys.executable, "-c", "import hw_kernels.example").stderr


@pytest.mark.slow
def test_the_answers_pass_in_the_handout_and_get_full_marks(hw, solved, tmp_path):
    verdicts = json_of(its_hw(solved, "check", "--json"))
    assert {each["name"]: each["status"] for each in verdicts} == dict.fromkeys(FEW, "PASS")
    shutil.copytree(solved / "my_kernels", tmp_path / "class" / "Ada" / "my_kernels")
    _, out, _ = hw("grade", "class", "--course", solved / "course.toml", "--out", "marks", "--json")
    assert [(row["name"], row["correctness"]) for row in json.loads(out)["rows"]] == [("Ada", 60)]


@pytest.mark.parametrize(
    "command",
    [
        "check --solution",
        "check --kernels example",
        "check --kernels cuda",
        "lab matmul",
        "handout again",
        pytest.param("bench --kernels tuned", marks=pytest.mark.slow),
    ],
)
def test_what_needs_the_answers_is_unavailable(untouched, command):
    done = its_hw(untouched, *command.split())
    assert (done.returncode, done.stderr.count("\n")) == (3, 1) and "a handout" in done.stderr


def test_a_handout_cannot_mark_a_class(untouched):
    done = its_hw(untouched, "grade", ".")
    assert done.returncode == 3 and "unavailable in a handout" in done.stderr.splitlines()[-1]


def test_a_handout_leads_to_its_marked_exercises(untouched):
    assert [each["name"] for each in json_of(its_hw(untouched, "check", "--json"), 2)] == FEW
    assert [each["name"] for each in json_of(its_hw(untouched, "check", "--hint", "--json"))] == ["masks"]
    listed = its_hw(untouched, "check", "--list").stdout
    assert "softmax (practice)" in listed and " gelu (practice)" not in listed and "0 of 3 marked" in listed


def test_a_practice_exercise_is_checked_once_it_is_begun(tmp_path):
    handout = handout_of(tmp_path, FEW)
    shutil.copy(course()["strides"].answer, handout / "my_kernels")
    verdicts = {each["name"]: each["status"] for each in json_of(its_hw(handout, "check", "--json"), 2)}
    assert verdicts == dict.fromkeys(FEW, "TODO") | {"strides": "PASS"}
    assert "`hw check programs`" in its_hw(handout, "check", "strides").stdout


def test_every_command_of_the_lessons_works_in_the_handout(tmp_path):
    """Nothing is solved here, so a command may ask for a TODO to be finished. Other tests below run the models."""
    handout = handout_of(tmp_path, FEW)
    shutil.copy(handout / "my_kernels/norm_linear.py", handout / "my_kernels/layer_norm_linear.py")  # as a lesson says
    text = "\n".join(page.read_text(encoding="utf-8") for page in handout.glob("hw_course/lessons/**/*.md"))
    text = re.sub(rf"(?s){re.escape(CANNOT_RUN)}\n\n```.*?```", "", text)
    assert not re.search(r'hw lab|"example"|--solution|(--kernels |=)(example|tuned|track)', text)
    commands = set(re.findall(r"(?m)(?:`|^|^\$ )hw ((?:check|explain|init|profile \w|sweep \w)[^`\n]*)", text))
    commands = sorted(each for each in commands if not re.search(r"\b(NAME|OP)\b", each))
    script = "import sys; from hw_course.cli import run; sys.exit(any([run(x.split()) % 2 for x in sys.argv[1:]]))"
    done = inside(handout, sys.executable, "-P", "-c", script, *commands)
    errors = [line for line in done.stderr.splitlines() if line.startswith("error:") and "TODO" not in line]
    assert len(commands) > 100 and (done.returncode, errors) == (0, []), done.stderr


def test_another_language_has_its_templates_and_their_runtime(untouched, tmp_path):
    assert its_hw(untouched, "init", tmp_path, "--language", "cutile").returncode == 0
    (verdict,) = json_of(its_hw(untouched, "check", "--kernels", tmp_path, "--json"), 2)
    assert verdict["name"] == "gelu"
    assert {"__init__.py", "runtime.py", "prelude.cuh"} <= files_in(untouched / "kernels/hw_kernels/cuda").keys()


@pytest.mark.parametrize("command", ["transcribe", "generate", "compare", "sweep"])
def test_help_names_no_default_that_is_not_there(untouched, command):
    text = its_hw(untouched, command, "--help").stdout
    assert "my_kernels" in text and "tuned" not in text


@pytest.mark.slow
def test_the_benchmark_runs_before_any_work_is_done(untouched):
    rows = json_of(inside(untouched, "bash", "benchmark.sh", "asr", "--limit", "1", "--json"), code=2)["rows"]
    assert {row["kernels"] for row in rows} == {"torch", "my_kernels"}
    assert (rows[-1]["status"], rows[-1]["todo"], rows[-1]["wer"]) == ("TODO", ["gelu"], 0)


@pytest.mark.slow
def test_a_model_runs_though_the_course_sets_no_op(tmp_path):
    handout = handout_of(tmp_path, ["first-steps"], "[points]\nspeed = 0")
    (heard,) = json_of(its_hw(handout, "transcribe", SAMPLES / "bakery.flac", "--json"))
    assert "bakery" in heard["text"]


@pytest.mark.slow
def test_a_comparison_lays_the_students_kernels_over_torch(solved, small):
    comparison = json_of(its_hw(solved, "compare", "--model", small("granite")[1], "--random-weights", "--json"))
    assert (comparison["baseline"], comparison["kernels"]) == ("torch", "torch,my_kernels")


@pytest.mark.slow
def test_the_doctor_needs_no_answers(untouched):
    findings = {each["name"]: each["works"] for each in json_of(its_hw(untouched, "doctor", "--json"))}
    assert findings["kernels, interpreted"]


@pytest.mark.slow
def test_the_demo_opens_on_torch_and_the_students_kernels(untouched):
    script = """if True:
        import json, os
        from streamlit.testing.v1 import AppTest
        page = AppTest.from_file(os.path.abspath("demo.py"), default_timeout=120).run()
        assert not page.exception, page.exception
        print(json.dumps([field.value for field in page.text_input if field.label.startswith("Plan")]))
    """
    assert json_of(inside(untouched, sys.executable, "-c", script)) == ["torch", "my_kernels"]
