"""`python -m hw_course` is `hw`. It also runs from a bare clone, where the first steps need only typer and rich."""

import sys

try:
    from importlib import import_module
    from importlib.util import find_spec
    from pathlib import Path

    if not find_spec("tomllib"):
        sys.exit("error: this needs Python 3.11 or newer")
    if not (find_spec("typer") and find_spec("rich")):
        sys.exit("error: this needs typer and rich; `python -m pip install typer rich` adds them")
    if not find_spec("hw_kernels"):
        sys.path.append(str(Path(__file__).parents[1] / "kernels"))

    import_module("hw_course.cli").main()
except KeyboardInterrupt:
    sys.exit(130)  # as `main` does, once it is running
