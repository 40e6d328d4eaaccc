"""Translate an error of Triton or Python. errors.toml has the entries, and explains their keys."""

import re
import tomllib
from pathlib import Path
from typing import NamedTuple


class KnownError(NamedTuple):
    error: str = ""
    code: str = ""
    says: str | None = None
    mistake: str | None = None
    elsewhere: bool = False


KNOWN = [KnownError(**each) for each in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))["errors"]]


def known_error(traceback: str, code: str) -> KnownError:
    fitting = (each for each in KNOWN if re.search(each.code, code) and re.search(each.error, traceback, re.MULTILINE))
    return next(fitting, KnownError(elsewhere=True))
