"""One run of a student's policy on one case."""

from collections.abc import Callable
from typing import Any

from hw_llm_decode.serving.rules import BrokenRule


class Trial:
    def __init__(self, policy: str, code: Any) -> None:
        self.policy, self.code = policy, code
        self.log: list[str] = []  # what has happened so far, for the student to read

    def call(self, function: Callable[..., Any], shown: str, *arguments: Any) -> Any:
        """Call the student's code, and log the call as `shown`, with its result."""
        self.log.append(shown)
        result = function(*arguments)
        self.log[-1] += "" if result is None else f" -> {result!r}"
        return result

    def require(self, condition: object, otherwise: str, mistake: str | None = None) -> None:
        if not condition:
            raise BrokenRule(self.policy, otherwise, mistake)


Case = Callable[[Trial], None]
