"""The requests of `hw generate`: from its arguments or a file, through a server, to one row each."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hw_kernels.errors import UserError, warn

if TYPE_CHECKING:
    from hw_llm_decode.serving.request import Request
    from hw_llm_decode.serving.server import Server

JSON_LINE = re.compile(r'\s*\{.*"prompt"')


class Question(NamedTuple):
    prompt: str
    max_new_tokens: int
    place: str = ""  # in a file: its name and the line's number, for a message
    error: str | None = None


def questions_in(file: Path, max_new_tokens: int) -> Iterator[Question]:
    """The file is opened at once, and then read a line at a time. Blank lines are skipped."""
    try:
        text = file.open(encoding="utf-8-sig", errors="surrogateescape")  # a bad byte then spoils only its own line
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from error
    lines = ((f"{file}, line {number}: ", line.rstrip("\n")) for number, line in enumerate(text, 1) if line.strip())
    if (first := next(lines, None)) is None:
        raise UserError(f"{file} has no prompts")
    if "\0" in first[1]:
        raise UserError(f"{file} is not UTF-8 text; if it was saved as UTF-16, save it again as UTF-8")
    is_json = file.suffix.lower() in (".jsonl", ".ndjson", ".json") or JSON_LINE.match(first[1])
    read = from_json if is_json else Question
    return (read(line, max_new_tokens, place) for place, line in chain([first], lines))


def from_json(line: str, max_new_tokens: int, place: str = "") -> Question:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        return Question(line, 0, place, f"this line is not JSON ({error})")
    if not (isinstance(fields, dict) and isinstance(fields.get("prompt"), str)):
        return Question(line, 0, place, 'this line must be an object with a text under "prompt"')
    if type(limit := fields.get("max_new_tokens", max_new_tokens)) is not int:
        return Question(fields["prompt"], 0, place, "max_new_tokens must be a whole number")
    for key in fields.keys() - {"prompt", "max_new_tokens"}:
        warn_of_key(key)
    return Question(fields["prompt"], limit, place)


@lru_cache
def warn_of_key(key: str) -> None:
    warn(f'the key "{key}" is not used; a line has "prompt" and "max_new_tokens"')


def answered(
    server: "Server", questions: Iterable[Question], raw: bool, on_step: Callable[[], None]
) -> Iterator[dict[str, Any]]:
    """A row for each question, in order. Only a batch of questions is read ahead, so a file may have any length."""
    pending = deque[tuple[Question, "Request | None"]]()

    def finished_rows() -> Iterator[dict[str, Any]]:
        while pending and ((request := pending[0][1]) is None or request.finish):
            yield row_of(server, *pending.popleft())

    def run_while(has_work: Callable[[], bool]) -> Iterator[dict[str, Any]]:
        yield from finished_rows()
        while has_work():
            server.step()
            on_step()
            yield from finished_rows()

    for question in questions:
        try:
            pending.append((question, None if question.error else server.add(*question[:2], raw)))
        except UserError as error:
            pending.append((question._replace(error=str(error)), None))
        yield from run_while(lambda: len(server.scheduler.waiting) >= server.session.batch)
    yield from run_while(lambda: server.is_busy)


def row_of(server: "Server", question: Question, request: "Request | None") -> dict[str, Any]:
    if request is None or request.error:
        return {"prompt": question.prompt, "error": f"{question.place}{request.error if request else question.error}"}
    ids = request.token_ids
    row = {"prompt": question.prompt, "text": server.model.decode(ids), "token_ids": ids}
    return row | {"finish": request.finish, "cached_tokens": request.cached_tokens}
