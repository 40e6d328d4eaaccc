"""What the first release wrote keeps working. It made tests/released/ with these commands:

hw check masks gelu rms_norm --seed 1 --json > check.json
hw grade submissions --json > grade.json
hw compare rms_norm=example --task llm --json > compare.json
hw bench llm --kernels rms_norm=example --json > bench.json
hw sweep softmax --kernels example --warps 8 --json > sweep.json
"""

import json
import re
import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("released"), tmp_path / "released"))


def released(file):
    return json.loads(Path(file).read_text(encoding="utf-8"))


def without_advice(verdicts):
    """Advice may be reworded or added to. The name of the mistake, and everything else, must stay the same."""
    return [
        each | {"message": re.sub(r"(?s)(Likely mistake: [^.]+\.) .+", r"\1 ...", each["message"])} for each in verdicts
    ]


def test_its_kernel_folder_gets_the_same_verdicts(hw):
    code, out, _ = hw("check", "masks", "gelu", "rms_norm", "--seed", 1, "--device", "cpu", "--json")
    verdicts = [{key: value for key, value in each.items() if key != "line"} for each in json.loads(out)]  # a later key
    assert (code, without_advice(verdicts)) == (1, without_advice(released("check.json")))


def test_its_kernel_folder_is_completed_and_not_overwritten(hw):
    before = {file: file.read_bytes() for file in Path("my_kernels").glob("*.py")}
    assert "left the 3 that were there" in hw("init")[1]
    assert {file: file.read_bytes() for file in before} == before


def test_the_verdicts_that_it_kept_have_lapsed_because_the_checker_is_stricter(hw):
    standing = {each["name"]: each["status"] for each in json.loads(hw("check", "--list", "--json")[1])}
    assert [standing[name] for name in ("masks", "gelu", "rms_norm")] == ["UNCHECKED", "UNCHECKED", "TODO"]


def test_its_comparison_opens_whole(hw):
    code, out, _ = hw("compare", "--from", "compare.json", "--json")
    assert (code, json.loads(out)) == (0, released("compare.json"))


def keys_of(document, path=""):
    if isinstance(document, list):
        return {key for each in document for key in keys_of(each, path)}
    if isinstance(document, dict):
        return {path}.union(*(keys_of(value, f"{path}.{key}") for key, value in document.items()))
    return {path}


@pytest.mark.parametrize(
    "command",
    [
        "compare rms_norm=example --task llm",
        "bench llm --kernels rms_norm=example",
        "sweep softmax --kernels example --warps 8",
    ],
)
def test_its_commands_still_give_every_key(hw, command):
    code, out, _ = hw(*command.split(), "--device", "cpu", "--json")
    assert (code, keys_of(released(f"{command.split()[0]}.json")) - keys_of(json.loads(out))) == (0, set())


def test_its_course_file_makes_a_handout(hw):
    assert json.loads(hw("handout", "homework", "--json")[1])["exercises"] == ["masks", "gelu", "rms_norm"]


def test_its_marking_is_resumed(hw):
    Path("submissions/Bo").mkdir()
    shutil.copy("my_kernels/masks.py", "submissions/Bo")
    code, out, _ = hw("grade", "submissions", "--device", "cpu", "--json")
    result = json.loads(out)
    assert (code, result["marked_now"], result["notes"]) == (0, 1, [])
    assert result["rows"][0] == released("grade.json")["rows"][0]
    assert (result["rows"][1]["name"], result["rows"][1]["correctness"]) == ("Bo", 30)
    assert "\n    Likely mistake: tanh approximation." in Path("marks/feedback/Ada.txt").read_text(encoding="utf-8")
