"""The student's loop, from `hw init` on."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch

from hw_course.cases import TABLE
from hw_course.check.course import EXAMPLES, TEMPLATES, course, course_in, exercise
from hw_course.check.own_cases import mistakes_on
from hw_course.check.run import check_one
from hw_course.check.saved import save_call
from hw_course.check.settings import Settings
from hw_course.check.show import next_step
from hw_course.check.templates import REGION, template_of
from hw_course.check.verdict import FAIL, Verdict
from hw_kernels.cards import RTX_4090
from students import GLUTTON

TODO = re.compile(r"^ *raise NotImplementedError.*\n", re.MULTILINE)


@pytest.fixture
def mine(hw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert hw("init")[0] == 0
    return tmp_path / "my_kernels"


def fill(folder, name, old="", new=""):
    """Put the example's regions in place of the template's TODOs, and then make one edit."""
    answers = (region["answer"] for region in REGION.finditer(course()[name].answer.read_text(encoding="utf-8")))
    source = TODO.sub(lambda _: next(answers), template_of(course()[name]))
    assert old in source
    (folder / f"{name}.py").write_text(source.replace(old, new), encoding="utf-8")


def line_of(file, words):
    return next(number for number, text in enumerate(file.read_text(encoding="utf-8").splitlines(), 1) if words in text)


def check(hw, *arguments):
    code, out, _ = hw("check", *arguments, "--json", "--device", "cpu", "--seed", 1)
    return code, {verdict["name"]: verdict for verdict in json.loads(out)}


def test_the_committed_templates_are_those_of_the_examples():
    committed = {file.stem: file.read_text(encoding="utf-8") for file in TEMPLATES.glob("[!_]*.py")}
    templates = {name: template_of(each) for name, each in course_in(None).items()}
    of_ops = {name: text for name, text in templates.items() if course()[name].is_op}
    assert committed == of_ops, "run python -m hw_course.check.templates"
    assert not any("SOLUTION" in text or "tl.store" in text for text in templates.values())


def test_every_exercise_has_a_place_and_hints():
    assert {name for name, each in course().items() if each.assignment == "extra" or len(each.hints) < 3} == set()


def test_every_likely_mistake_of_an_op_has_advice():
    for op, entry in TABLE.items():
        named = {name for case in entry.small_cases if case.patience == 1 for name in mistakes_on(entry, case)}
        assert named <= exercise(op).all_advice.keys(), op


def test_fresh_templates_are_all_todo(hw, mine):
    code, verdicts = check(hw)
    assert (code, list(verdicts)) == (2, list(course_in(None)))
    assert {verdict["status"] for verdict in verdicts.values()} == {"TODO"}


def test_an_exercise_may_belong_to_two_assignments(hw, mine):
    assert {"vector_add", "softmax", "transpose"} <= check(hw, "first-kernels")[1].keys()
    assert {"linear_gelu", "attention"} <= check(hw, "workshops")[1].keys() & check(hw, "asr")[1].keys()


def test_init_again_adds_only_what_is_missing(hw, mine):
    (mine / "gelu.py").write_text("my work")
    (mine / "rope.py").unlink()
    assert "Added 1 exercise to" in hw("init")[1]
    assert (mine / "gelu.py").read_text() == "my work" and (mine / "rope.py").exists()


@pytest.mark.slow
def test_templates_filled_with_the_answers_all_pass(hw, mine):
    for name in course_in(None):
        fill(mine, name)
    code, verdicts = check(hw)
    assert {name: verdict["message"] for name, verdict in verdicts.items() if verdict["status"] != "PASS"} == {}
    assert code == 0


@pytest.mark.gpu
def test_every_example_passes_on_the_gpu(hw):
    code, out, _ = hw("check", "--solution", "--json")
    kernels = [verdict for verdict in json.loads(out) if not course()[verdict["name"]].is_plain_python]
    assert [verdict for verdict in kernels if "on the GPU" not in verdict["message"]] == []
    assert code == 0, out


def test_a_pass_shows_its_file_its_cost_and_what_is_next(hw, mine):
    fill(mine, "gelu")
    code, out, _ = hw("check", "gelu", "--verbose", "--device", "cpu")
    assert code == 0 and re.search(r"PASS +gelu +my_kernels/gelu.py", out)
    assert "1.00× the least" in out and re.search(r"\d+ registers, 0 bytes spilled", out)
    assert out.splitlines()[-1].startswith("Next:") and "hw check softmax" in out

    assert check(hw, "--list")[1]["gelu"]["status"] == "PASS"
    fill(mine, "gelu", "1024", "512")
    assert check(hw, "--list")[1]["gelu"]["status"] == "UNCHECKED"


def test_a_file_as_windows_saves_it(hw, mine):
    fill(mine, "gelu")
    file = mine / "gelu.py"
    file.write_text(file.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert check(hw, "gelu")[0] == 0


def test_an_access_out_of_bounds_has_its_line_and_program(hw, mine):
    fill(mine, "softmax", 'mask=inside, other=float("-inf")', "")
    line = next(n for n, text in enumerate((mine / "softmax.py").read_text().splitlines(), 1) if "tl.load" in text)
    code, verdicts = check(hw, "softmax")
    assert code == 1 and re.search(f"softmax.py:{line}, .*: program 2 reads out", verdicts["softmax"]["message"])


def test_a_compile_error_has_the_kernels_own_line_and_nothing_to_debug(hw, mine):
    file = mine / "gelu.py"
    fill(mine, "gelu", "0.7071067811865476", "ROOT")
    file.write_text(file.read_text(encoding="utf-8") + "ROOT = 0.5**0.5\n", encoding="utf-8")
    message = check(hw, "gelu")[1]["gelu"]["message"].splitlines()[0]
    assert re.search(f" gelu.py:{line_of(file, '* ROOT')}: .* global variable ROOT .{{,40}}, in `y = ", message)
    assert "--debug" not in hw("check", "gelu", "--device", "cpu")[1]


def test_a_crash_quotes_its_line(hw, mine):
    fill(mine, "gelu", "tl.erf(x", "tl.phi(x")
    line = line_of(mine / "gelu.py", "tl.phi")
    assert re.search(f" gelu.py:{line}: AttributeError: .*, in `y = ", check(hw, "gelu")[1]["gelu"]["message"])


def test_next_gives_the_line_of_a_todo(hw, mine):
    assert f"line {line_of(mine / 'gelu.py', 'raise Not')} of" in hw("check", "gelu")[1].splitlines()[-1]


def test_next_repeats_a_failed_replay():
    failed = Verdict("gelu", FAIL, "", "mine/gelu.py", case="'saved call' in float32")
    assert "`hw check --replay a.pt --kernels mine`" in next_step([failed], [], " --kernels mine", "mine", Path("a.pt"))


def test_the_map_shows_what_was_never_written(hw, mine):
    fill(mine, "swiglu", 'triton.cdiv(width, meta["BLOCK"])', 'width // meta["BLOCK"]')
    verdict = check(hw, "swiglu")[1]["swiglu"]
    assert verdict["case"] == "'ragged' in float32" and "15 never written" in verdict["message"]
    assert [line.split()[1] for line in verdict["details"][2:5]] == ["." * 32 + "?" * 5] * 3


def test_the_map_of_a_cast_shows_what_was_never_written(hw, mine):
    fill(mine, "cast_per_token", "stretch), mask=inside", "stretch), mask=inside & (h < 100)")
    verdict = check(hw, "cast_per_token")[1]["cast_per_token"]
    assert "448 never written" in verdict["message"]
    assert verdict["details"][2].split()[1] == "." * 50 + "?" * 14


def test_a_saved_fp8_call_is_replayed(hw, mine):
    entry = TABLE["fp8_linear"]
    save_call(mine / "call.pt", "fp8_linear", entry.arguments(entry.cases[4], torch.bfloat16, torch.device("cpu")))
    fill(mine, "fp8_linear")
    assert check(hw, "--replay", mine / "call.pt")[0] == 0
    fill(mine, "fp8_linear", "scales *= tl", "scales = tl")
    assert "(`weight_scales`)" in check(hw, "--replay", mine / "call.pt")[1]["fp8_linear"]["message"]


def test_on_a_gpu_without_fp8_a_cast_is_interpreted(monkeypatch):
    ampere = replace(RTX_4090, name="RTX 3090", capability=86)
    monkeypatch.setattr(Settings, "use_gpu", property(lambda settings: settings.device != "cpu"))
    monkeypatch.setattr(Settings, "gpu", property(lambda settings: ampere if settings.use_gpu else None))
    verdict = check_one(course()["cast_per_block"], "example", EXAMPLES / "cast_per_block.py", Settings(seed=1))
    assert verdict.status == "PASS"
    assert re.search("compiles for sm_89. It was not run on your GPU: .* RTX 3090 is sm_86", verdict.message)


def test_a_crash_a_hang_and_a_glutton_each_cost_only_their_own_exercise(hw, mine, monkeypatch):
    monkeypatch.setattr(sys.modules["hw_course.cli.check"], "Settings", partial(Settings, memory_gb=1))
    (mine / "gelu.py").write_text("import os\ndef gelu(x):\n    os.abort()\n")
    fill(mine, "softmax", "    top = tl.max(x)\n", "    while row >= 0: pass\n    top = tl.max(x)\n")
    (mine / "rope.py").write_text(f"def rope(*args):\n    exec({GLUTTON!r}, {{}})\n")
    (mine / "argmax.py").write_text("def argmax(:\n")
    fill(mine, "swiglu")
    code, verdicts = check(hw, "gelu", "softmax", "rope", "argmax", "swiglu", "--timeout", 6)
    assert (code, [each["status"] for each in verdicts.values()]) == (1, ["FAIL", "FAIL", "FAIL", "LOAD ERROR", "PASS"])
    assert "crashed" in verdicts["gelu"]["message"] and "GB of memory" in verdicts["rope"]["message"]
    assert "still running after 6 s, at softmax.py" in verdicts["softmax"]["message"]


def test_debug_runs_the_smallest_failing_case_here(hw, mine, monkeypatch):
    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(1))
    fill(
        mine,
        "rms_norm",
        "    mean_square = tl.sum(x * x) / width",
        "    print('width', width); breakpoint()\n    mean_square = tl.sum(x * x) / BLOCK",
    )
    code, out, _ = hw("check", "rms_norm", "--debug", "--device", "cpu")
    assert (code, out.count("width [37]"), len(stops)) == (1, 3, 3)


def test_hints_and_the_solution(hw, mine):
    assert check(hw, "rope", "--hint")[1]["rope"]["message"].splitlines() == course()["rope"].hints
    assert list(check(hw, "--hint")[1]) == ["programs"]
    code, verdicts = check(hw, "swiglu", "--solution")
    assert code == 0 and "not your own" in verdicts["swiglu"]["message"]


def test_without_triton_a_started_exercise_is_unavailable(hw, mine, monkeypatch):
    monkeypatch.setattr("hw_course.check.run.has_triton", lambda: False)
    fill(mine, "gelu")
    code, verdicts = check(hw, "gelu")
    assert (code, verdicts["gelu"]["status"]) == (3, "UNAVAILABLE")


def test_inline_assembly_needs_a_gpu_and_is_no_failure(hw, mine):
    assembly = 'tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [y], tl.float32, True, 1)'
    fill(mine, "gelu", "offsets, y,", f"offsets, {assembly},")
    code, verdicts = check(hw, "gelu")
    assert (code, verdicts["gelu"]["status"]) == (3, "UNAVAILABLE")


@pytest.mark.slow
def test_watch_checks_again_on_a_save(mine):
    command = [sys.executable, "-m", "hw_course", "check", "gelu", "--watch", "--device", "cpu"]
    with subprocess.Popen(
        ["timeout", "120", *command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as hw:
        assert next(hw.stdout).startswith("TODO")
        next(line for line in hw.stdout if line.startswith("Watching"))
        fill(mine, "gelu")
        assert any(line.startswith("PASS") for line in hw.stdout)
        hw.terminate()


@pytest.mark.slow
def test_pytest_runs_the_same_cases(mine):
    fill(mine, "gelu")
    command = [sys.executable, "-m", "pytest", "--kernels", str(mine), "-k", "gelu", "-p", "no:cacheprovider"]
    out = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in out and "TODO" in out  # linear_gelu matches too


@pytest.mark.slow
def test_a_triton_that_caches_only_binaries_changes_no_verdict(tmp_path):
    environment = os.environ | {"TRITON_STORE_BINARY_ONLY": "1", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "hw_course", "check", "gelu", "cast_per_token", "--solution", "--device", "cpu"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
