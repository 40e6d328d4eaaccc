"""The handout's Colab notebook, which runs the first assignment on a free T4."""

import json
from typing import Any

from hw_course.check.course import set_by

INTRODUCTION = """# Kernel Homework on Colab

Choose **Runtime → Change runtime type → T4 GPU**, and run the cells in order. The T4 has no bf16, so the models and the
checker use fp16 on it. The worked answers of this assignment were compiled for the T4, but not run on one.
This notebook has not been tried on Colab.

Colab deletes your files when the runtime ends. **Run the last cell often**, and keep the zip that it gives you."""
UPLOAD = """import os
import shutil
from pathlib import Path

from google.colab import files

for name in files.upload():
    shutil.unpack_archive(name, "/content/homework")
os.chdir(next(Path("/content/homework").rglob("benchmark.sh")).parent)"""
DOWNLOAD = 'files.download(shutil.make_archive("/content/my_kernels", "zip", ".", "my_kernels"))'


def notebook() -> str:
    first = set_by("asr")[0]
    steps = {
        "Make a zip of your handout's folder, without `.venv`, and upload it here.": UPLOAD,
        "Install the course. This takes a few minutes.": "%pip install --quiet --editable .\n!hw doctor",
        f"Open `my_kernels/{first}.py` in the file browser on the left, and fill in its TODO. Then check it. "
        "`hw_asr/README.md` describes the whole assignment.": f"!hw check {first}",
        "Check every exercise of the first assignment.": "!hw check asr",
        "Transcribe a recording. Your finished kernels run, and torch does the other ops.": (
            "!hw transcribe hw_course/bench/samples/bakery.flac --kernels my_kernels --dtype fp16"
        ),
        "Measure the accuracy and the speed.": "!hw bench asr --kernels my_kernels --dtype fp16",
        "Download your work. To go on later, put these files in your handout's folder before you zip it.": DOWNLOAD,
    }
    cells = [cell("markdown", INTRODUCTION)]
    for text, code in steps.items():
        cells += [cell("markdown", text), cell("code", code) | {"execution_count": None, "outputs": []}]
    metadata = {
        "accelerator": "GPU",
        "colab": {"gpuType": "T4"},
        "kernelspec": {"name": "python3", "display_name": "Python 3"},
    }
    return json.dumps({"nbformat": 4, "nbformat_minor": 0, "metadata": metadata, "cells": cells}, indent=1)


def cell(kind: str, source: str) -> dict[str, Any]:
    return {"cell_type": kind, "metadata": {}, "source": source}
