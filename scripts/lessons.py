"""Run the samples of Markdown pages, and write in what they print: `python scripts/lessons.py [--check] [PAGE...]`.

A page runs from its top, with no GPU, in a new directory that has `my_kernels` and links to this clone's files.

    ```console    each `$ command` is followed by its output
    ```pycon      each `>>> statement` is followed by its output
    ```bash       commands, which must not fail; after <!-- needs: REASON --> they are not run
    ```python     code, which must print nothing; after <!-- fill: NAME --> it replaces that exercise's first TODO;
                  after <!-- source: PATH NAME --> it is a quotation, which figures.py keeps current
    <!-- solved: NAME... -->    puts in the worked answers

This imports only the standard library, so that the first steps can be run without PyTorch.
"""

import doctest
import io
import os
import re
import shlex
import subprocess
import sys
import textwrap
import traceback
from contextlib import chdir, redirect_stderr, redirect_stdout
from difflib import unified_diff
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
LESSONS = ROOT / "hw_course/lessons"
HOMES = ("kernels/hw_kernels", "hw_course/teach", "hw_llm_decode/serving")  # the folders that have worked answers
SAMPLE = re.compile(
    r"^<!-- solved: (?P<solved>.*) -->$"
    r"|^(?P<head>(?:<!-- (?P<directive>fill|needs|source): (?P<value>.*) -->\n+)?```(?P<language>\w*)\n)"
    r"(?P<body>(?s:.*?))^```$",
    re.MULTILINE,
)
UNFINISHED = 2  # the exit code while exercises are still TODO


class Reader:
    """Follows one page as a student would."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {"__name__": "lesson"}
        self.files = 0

    def __call__(self, sample: re.Match[str]) -> str:
        """The sample as it should stand in the page."""
        language, body = sample["language"], sample["body"]
        if sample["solved"]:
            self.solve(sample["solved"].split())
        elif sample["directive"] == "fill":
            self.fill(sample["value"], body)
        elif sample["directive"] or language == "text":
            pass
        elif language in ("console", "pycon"):
            return f"{sample['head']}{getattr(self, language)(body)}```"
        elif language in ("bash", "python"):
            getattr(self, language)(body)
        else:
            raise SystemExit(f"a block must be console, pycon, bash, python or text, not '{language}':\n{body}")
        return sample[0]

    def console(self, body: str) -> str:
        commands = re.findall(r"^\$ (.*)", body, re.MULTILINE)
        return "".join(f"$ {command}\n{tidy(run(command)[1])}" for command in commands)

    def bash(self, body: str) -> None:
        for command in filter(None, body.splitlines()):
            code, output = run(command)
            if code not in (0, UNFINISHED) or re.search("^error:", output, re.MULTILINE):
                raise SystemExit(f"`{command}` exits with {code}:\n{output}")

    def pycon(self, body: str) -> str:
        statements = re.findall(r"^>>>.*\n(?:\.\.\.(?: .*)?\n)*", body, re.MULTILINE)
        return "".join(statement + tidy(self.evaluate(statement)) for statement in statements)

    def evaluate(self, statement: str) -> str:
        with redirect_stdout(io.StringIO()) as output:
            for example in doctest.DocTestParser().get_examples(statement):
                try:
                    exec(compile(example.source, "<stdin>", "single"), self.names)
                except Exception as error:
                    if isinstance(error, NameError | ImportError | AttributeError):  # no lesson means to show these
                        raise
                    print("Traceback (most recent call last):", traceback.format_exception_only(error)[-1], sep="\n")
        return output.getvalue()

    def python(self, body: str) -> None:
        """From a file, since Triton reads a kernel's source."""
        self.files += 1
        file = Path(f"sample_{self.files}.py").resolve()
        file.write_text(body, encoding="utf-8")
        with redirect_stdout(io.StringIO()) as output:
            exec(compile(body, file, "exec"), self.names)
        if output.getvalue():
            raise SystemExit(f"this sample prints, so it belongs in a pycon block:\n{body}")

    def fill(self, name: str, body: str) -> None:
        file = Path("my_kernels", f"{name}.py")
        source = file.read_text(encoding="utf-8")
        if not (todo := re.search(r'^( *)raise NotImplementedError\("TODO.*\n', source, re.MULTILINE)):
            raise SystemExit(f"{file} has no TODO left to fill")
        file.write_text(source.replace(todo[0], textwrap.indent(textwrap.dedent(body), todo[1]), 1), encoding="utf-8")

    def solve(self, names: list[str]) -> None:
        for name in names:
            (answer,) = (file for home in HOMES if (file := ROOT / home / f"example/{name}.py").exists())
            Path("my_kernels", answer.name).write_bytes(answer.read_bytes())


def run(command: str) -> tuple[int, str]:
    """The exit code, and the output with any complaint. `hw` runs in this process, to spare importing PyTorch again."""
    words = shlex.split(re.sub(r"^python3? -m hw_course\b", "hw", command), comments=True)
    if words[:1] == ["streamlit"]:
        return serve(words)
    if words[:1] == ["hw"]:
        from hw_course import cli

        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            code = cli.run(words[1:])
        return code, out.getvalue() + "".join(re.findall(r"^error:.*\n", err.getvalue(), re.MULTILINE))
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return done.returncode, done.stdout + (done.stderr if done.returncode else "")


def serve(words: list[str]) -> tuple[int, str]:
    """A server has done its part once it gives its address."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*words, "--server.headless=true"], **options) as server:
        listening = any("http://localhost" in line for line in server.stdout)
        server.terminate()
        return int(not listening), server.stdout.read()


def tidy(output: str) -> str:
    return "".join(f"{line.rstrip()}\n" for line in output.rstrip().splitlines())


def followed(text: str) -> str:
    """The page with its samples' real outputs."""
    with TemporaryDirectory() as folder, chdir(folder):
        for entry in ROOT.iterdir():
            if not entry.name.startswith((".", "my_", "hw_failures")):
                Path(entry.name).symlink_to(entry)
        Path(".venv").symlink_to(sys.prefix)
        if not re.search(r"^(\$ )?(hw|python3? -m hw_course) init\b", text, re.MULTILINE):
            run("hw init")
        return SAMPLE.sub(Reader(), text)


def main(arguments: list[str]) -> int:
    check = "--check" in arguments
    pages = [Path(name).resolve() for name in arguments if name != "--check"] or sorted(LESSONS.rglob("*.md"))
    if len(pages) > 1:  # a process for each, since the checker's fork server stays in the directory where it began
        return max(subprocess.call([sys.executable, __file__, page, *(["--check"] if check else [])]) for page in pages)
    sys.path[:0] = [str(ROOT), str(ROOT / "kernels")]
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("FORCE_COLOR", None)
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "PYTEST_ADDOPTS": "--collect-only"}  # or the tests would run themselves
    (page,) = pages
    text = page.read_text(encoding="utf-8")
    if (real := followed(text)) == text:
        return 0
    if check:
        print(*unified_diff(text.splitlines(), real.splitlines(), str(page), "real", lineterm=""), sep="\n")
    else:
        page.write_text(real, encoding="utf-8")
    return int(check)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
