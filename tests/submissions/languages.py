"""Mistakes in the Triton twins of the ops that were set for the other languages."""

from submissions import from_example

WRONG_LANGUAGES = [
    from_example("saxpy", "stores whole blocks", "no store mask", {"a * x + y, mask=inside": "a * x + y"}),
]
