"""One table of cases for each op: inputs, tolerance, bytes and FLOPs.

The checker, the project's tests and the benchmarks all read it.
"""

from hw_course.cases import attention, basics, dense, fp8, fp8_layers, layers, moe, rows, sparse, workshops  # noqa: F401  (each enters its ops)
from hw_course.cases.table import TABLE, Case, OpCases

__all__ = ["TABLE", "Case", "OpCases"]
