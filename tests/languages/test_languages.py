"""Every op in every other language, on the table of cases, and through the checker."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch

from hw_course.cases import TABLE
from hw_course.cases.judge import bound, is_right, outputs_of
from hw_course.check.course import course_in
from hw_course.check.templates import template_of
from hw_kernels import languages
from hw_kernels.cards import TARGETS, assume, installed_card
from hw_kernels.cpu.compiler import compiling_for, summary_of
from hw_kernels.files import todo_line
from hw_kernels.languages import LANGUAGES, language_of
from lessons import ROOT

CPU, GPU = torch.device("cpu"), torch.device("cuda")
ON_A_GPU = [name for name, language in LANGUAGES.items() if language.on_gpu]
ON_THE_CPU = [name for name in LANGUAGES if name not in ON_A_GPU]


def ops_of(names):
    return pytest.mark.parametrize(("name", "op"), [(name, op) for name in names for op in LANGUAGES[name].answers])


def wrong_cases(name, op, cases, dtype, device):
    def right(case):
        arguments = entry.arguments(case, dtype, device)
        outputs = outputs_of(entry, bound(op, name)(*arguments), arguments)
        return is_right(entry, outputs, entry.arguments(case, dtype, device), entry.tolerance(case, dtype))

    entry = TABLE[op]
    return [case.name for case in cases if not right(case)]


@ops_of(LANGUAGES)
def test_a_template_is_current_and_tells_its_language(name, op):
    language = LANGUAGES[name]
    exercise = course_in(language)[op]
    template = exercise.template
    assert template.read_text(encoding="utf-8") == template_of(exercise), "python -m hw_course.check.templates"
    assert language_of(template) is language and todo_line(template) and not todo_line(language.answers[op])


@pytest.mark.slow
@pytest.mark.parametrize("card", TARGETS)
@ops_of(ON_A_GPU)
def test_compiles(needs, name, op, card):
    needs(name)
    entry, card = TABLE[op], TARGETS[card]
    model = [case for case in entry.cases if case.model_sized][-1]
    for case, dtype in ((model, torch.bfloat16), (entry.cases[2], torch.float32)):
        with compiling_for(card) as kernels:
            bound(op, name)(*entry.blank_arguments(case, dtype))
        assert kernels and all(
            each.cubin and each.shared_bytes <= card.shared_memory for each in map(summary_of, kernels)
        )


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["fp32", "bf16"])
@ops_of(ON_THE_CPU)
def test_on_the_cpu(needs, name, op, dtype):
    needs(name)
    assert wrong_cases(name, op, [case for case in TABLE[op].cases if case.small], dtype, CPU) == []


@pytest.mark.gpu
@ops_of(ON_A_GPU)
def test_on_the_gpu(needs, name, op):
    needs(name)
    cases = [case for case in TABLE[op].cases if not case.benchmark_only]
    assert wrong_cases(name, op, cases, torch.bfloat16, GPU) == []
    assert wrong_cases(name, op, cases[2:3], torch.float32, GPU) == []
    with assume(installed_card(GPU).portable()):
        assert wrong_cases(name, op, cases[-1:], torch.bfloat16, GPU) == []


@pytest.mark.gpu
def test_two_languages_run_in_one_model_and_its_graphs(needs, hw):
    needs("cuda")
    plan = "example,linear=gluon,softmax=cuda"
    code, out, _ = hw("bench", "asr", "--random-weights", "--new-tokens", 4, "--kernels", plan, "--json")
    (row,) = json.loads(out)["rows"]
    assert (code, row["mode"]) == (0, "graph") and row["calls"]["linear"]["gluon"] and row["calls"]["softmax"]["cuda"]


@pytest.mark.slow
@pytest.mark.parametrize("name", LANGUAGES)
def test_a_student_goes_from_a_template_to_a_verdict(needs, hw, tmp_path, name):
    needs(name)
    language, folder = LANGUAGES[name], tmp_path / "mine"

    def check(*names):
        code, out, _ = hw("check", *names, "--kernels", folder, "--device", "cpu", "--json")
        return code, {each["name"]: each for each in json.loads(out)}

    hw("init", folder, "--language", name)
    code, verdicts = check()
    assert (code, verdicts.keys()) == (2, language.answers.keys())
    shutil.copy(language.answers["softmax"], folder)
    code, verdicts = check("softmax")
    assert (code, verdicts["softmax"]["status"]) == ((3, "UNAVAILABLE") if language.on_gpu else (0, "PASS")), verdicts
    assert ("It compiles for sm_89" if language.on_gpu else "values alone") in verdicts["softmax"]["message"]


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["gluon", "cuda"])
@pytest.mark.parametrize("right", [True, False])
def test_on_a_gpu_the_checker_judges_the_values(needs, hw, tmp_path, name, right):
    needs(name)
    source = LANGUAGES[name].answers["rms_norm"].read_text(encoding="utf-8")
    assert "/ width" in source
    (tmp_path / "rms_norm.py").write_text(source if right else source.replace("/ width", "/ (width + 1)"), "utf-8")
    code, out, _ = hw("check", "rms_norm", "--kernels", tmp_path, "--json")
    (verdict,) = json.loads(out)
    assert (code, verdict["status"]) == ((0, "PASS") if right else (1, "FAIL")), verdict
    assert ("cases on the GPU" if right else "elements are wrong") in verdict["message"]


@pytest.mark.parametrize("name", ON_A_GPU)
def test_without_a_gpu_a_model_says_so(needs, hw, name):
    needs(name)
    code, _, error = hw("bench", "llm", "--kernels", f"rms_norm={name}", "--device", "cpu")
    assert code == 3 and "only on a GPU" in error.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ON_THE_CPU)
def test_an_array_language_is_timed_op_by_op(needs, hw, name):
    needs(name)
    code, out, _ = hw("bench", "ops", "--kernels", name, "--json")
    assert code == 0 and {row["op"] for row in json.loads(out)["rows"] if row["time_us"]} == {*LANGUAGES[name].answers}


@pytest.mark.parametrize("name", ["cuda", "cutile", "pallas", "mlx"])
def test_a_missing_extra_is_named(hw, monkeypatch, name):
    monkeypatch.setattr(languages, "find_spec", lambda module: None)
    code, _, error = hw("bench", "ops", "--kernels", name)
    assert code == 3 and f"pip install '.[{name}]'" in error


@pytest.mark.slow
@pytest.mark.parametrize("name", LANGUAGES)
def test_a_chapters_samples_print_what_is_shown(needs, name):
    needs(name)
    command = [sys.executable, ROOT / "scripts/lessons.py", "--check", ROOT / f"docs/languages/{name}.md"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_gluon_compiles_after_the_interpreter_has_run(tmp_path):
    code = """
import torch
from hw_course.cases.judge import bound
from hw_kernels.cards import H100
from hw_kernels.cpu.compiler import compiling_for

bound("gelu", "example")(torch.ones(1, 4))
with compiling_for(H100):
    bound("softmax", "gluon")(torch.ones(1, 4))
"""
    environment = os.environ | {"TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
