"""One table of cases for each op: inputs, tolerance, bytes, FLOPs and likely mistakes.

The checker, the project's tests and the benchmarks all read it. An instructor's exercise imports the names below.
"""

from hw_course.cases import (  # noqa: F401  (each adds its ops to TABLE)
    attention,
    basics,
    dense,
    fp8,
    fp8_layers,
    int4,
    layers,
    moe,
    rows,
    sampling,
    sparse,
    training,
    workshops,
)
from hw_course.cases.call import Call
from hw_course.cases.inputs import Maker
from hw_course.cases.table import TABLE, Case, Cost, OpCases, cases, large, model, ragged
from hw_course.check.mistakes import Mistake

__all__ = ["TABLE", "Call", "Case", "Cost", "Maker", "Mistake", "OpCases", "cases", "large", "model", "ragged"]
