"""The handout's notebook. Colab itself cannot be tried here."""

import json
import re
import sys
from types import SimpleNamespace
from zipfile import ZipFile

import typer

from hw_course.cli import app
from hw_course.handout.notebook import DOWNLOAD, UPLOAD, notebook


def test_its_commands_and_flags_exist():
    code = "\n".join(cell["source"] for cell in json.loads(notebook())["cells"] if cell["cell_type"] == "code")
    commands = re.findall(r"!hw (\w+)(.*)", code)
    assert len(commands) == 5
    for name, rest in commands:
        flags = {flag for parameter in typer.main.get_command(app).commands[name].params for flag in parameter.opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= flags


def test_an_uploaded_handout_is_entered_and_the_work_comes_back(tmp_path, monkeypatch):
    with ZipFile(tmp_path / "my homework.zip", "w") as archive:
        archive.writestr("homework/benchmark.sh", "")
        archive.writestr("homework/my_kernels/gelu.py", "# mine")
    downloads = []
    files = SimpleNamespace(upload=lambda: ["my homework.zip"], download=downloads.append)
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(files=files))
    monkeypatch.chdir(tmp_path)
    exec(f"{UPLOAD}\n{DOWNLOAD}".replace("/content", str(tmp_path)), {})
    assert ZipFile(*downloads).read("my_kernels/gelu.py") == b"# mine"
