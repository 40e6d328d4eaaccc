"""Read a TOML or JSON file into a dataclass. The dataclass's annotations say what the file may hold.

pydantic does the checking. It is imported only when a file is read, because the first steps must run without it.
"""

import json
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from reprlib import repr as short_repr
from typing import Any, Literal, TypeVar, get_args, get_type_hints

from hw_kernels.errors import UserError, suggest

T = TypeVar("T")
Syntax = Literal["TOML", "JSON"]

PLAIN_WORDS = {  # the type of a pydantic error -> what the value must be
    "bool_type": "true or false",
    "dataclass_type": "a table",
    "dict_type": "a table",
    "float_type": "a number",
    "int_type": "a whole number",
    "list_type": "a list",
    "string_type": "text in quotes",
}


@dataclass(frozen=True)
class MustBe:
    """A rule for one key, as in `Annotated[float, MustBe("a number above 0", lambda x: x > 0)]`."""

    description: str
    test: Callable[[Any], bool] = lambda value: True

    def check(self, value: T) -> T:
        if not self.test(value):
            raise ValueError
        return value

    def __get_pydantic_core_schema__(self, annotation: Any, schema_of: Any) -> Any:
        """pydantic calls this. A wrong type and a failed test both give one error, which has the description."""
        from pydantic_core import core_schema

        tested = core_schema.no_info_after_validator_function(self.check, schema_of(annotation))
        return core_schema.custom_error_schema(tested, "must_be", custom_error_message=self.description)


def read_file(file: Path, kind: type[T], syntax: Syntax, *, schema: int | None = None, if_invalid: str = "") -> T:
    """Any problem raises a `UserError` of one line, which names the file, the key and the cause.

    `schema` is the version of the format. A program writes JSON, so there the key `schema` is required. A person writes
    TOML, and may leave the key out. `if_invalid` is advice to add when the file's content is wrong.
    """
    try:
        document = parse(file, syntax)
        if schema is not None:
            if syntax == "JSON" and "schema" not in document:
                raise ValueError("schema: this key is missing")
            if (found := document.pop("schema", schema)) != schema:
                raise UserError(f"{file}: schema: this version reads {schema}, not {found!r}")
        return validate(document, kind)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from error
    except ValueError as error:
        raise UserError(f"{file}: {error} ({if_invalid})" if if_invalid else f"{file}: {error}") from error


def parse(file: Path, syntax: Syntax) -> dict[str, Any]:
    """The file's keys and values, not yet checked. Some Windows editors start a file with a byte order mark."""
    try:
        document = tomllib.loads(file.read_text("utf-8-sig")) if syntax == "TOML" else json.loads(file.read_bytes())
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not UTF-8, as {syntax} must be") from error
    if not isinstance(document, dict):
        raise ValueError(f"it must hold keys and values, not {short_repr(document)}")
    return document


def validate(document: dict[str, Any], kind: type[T]) -> T:
    from pydantic import TypeAdapter, ValidationError

    # Strict mode refuses "60" and `true` as numbers, but it builds a dataclass only from JSON text. A TOML date has no
    # JSON form, so it becomes null and is refused. A character that UTF-8 cannot encode becomes "?".
    text = json.dumps(document, ensure_ascii=False, default=lambda date: None).encode(errors="replace")
    try:
        return TypeAdapter(kind).validate_json(text, strict=True, extra="forbid")
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise ValueError(f"{key}: {cause_of(first, kind)}" if key else first["msg"]) from error


def cause_of(error: Any, kind: type) -> str:
    """One of pydantic's errors, in plain words."""
    path = error["loc"]
    given = "" if error["input"] is None else f", not {short_repr(error['input'])}"
    match error["type"]:
        case "missing":
            return "this key is missing"
        case "unexpected_keyword_argument":
            return f"there is no such key; {right_table(path[-1], kind) or suggest(path[-1], keys_at(path[:-1], kind))}"
        case "dataclass_type" if len(path) == 1:
            return f"it must be a table, [{path[0]}], with any of {', '.join(keys_at(path, kind))}"
        case "must_be":
            return f"it must be {error['msg']}{given}"
        case name if name in PLAIN_WORDS:
            return f"it must be {PLAIN_WORDS[name]}{given}"
    return error["msg"]


def right_table(key: str, kind: type) -> str | None:
    """Advice on a key that exists, but was written in the wrong table."""
    for name, annotation in get_type_hints(kind).items():
        if is_dataclass(annotation) and key in get_type_hints(annotation):
            return f"put it under [{name}]"
        if name == key and not is_dataclass(annotation):
            return "put it above the first [table]"
    return None


def keys_at(path: Sequence[str | int], annotation: Any) -> list[str]:
    """The keys that the table at this path may have."""
    if not is_dataclass(annotation):  # a list or an optional value: look at the types inside it
        return [key for inner in get_args(annotation) for key in keys_at(path, inner)]
    annotations = get_type_hints(annotation)
    names = [step for step in path if isinstance(step, str)]  # the other steps are positions in lists
    return keys_at(names[1:], annotations.get(names[0])) if names else list(annotations)
