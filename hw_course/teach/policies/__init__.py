"""The cases of the server's policies. A case plays the server's part, with no model, and raises `BrokenRule`."""

import traceback
from pathlib import Path
from typing import Any

from hw_course.teach.policies import allocating, drafting, prefixes, scheduling
from hw_course.teach.policies.trial import Case, Trial
from hw_kernels.errors import KernelError
from hw_llm_decode.serving.rules import BrokenRule

CASES: dict[str, dict[str, Case]] = {
    "page_allocator": allocating.CASES,
    "prefix_table": prefixes.CASES,
    "schedule": scheduling.CASES,
    "accept_draft": drafting.CASES,
}


def attempt(code: Any, file: Path, case: str) -> dict[str, Any]:
    """What went wrong in this case, and the calls that led to it. The result is empty if the case passes."""
    trial = Trial(file.stem, code)
    try:
        CASES[file.stem][case](trial)
    except BrokenRule as rule:
        return {"error": rule.seen if rule.place == file.name else str(rule), "mistake": rule.mistake, "log": trial.log}
    except KernelError as error:
        return {"error": str(error), "log": trial.log, "traceback": traceback.format_exc()}
    return {}
