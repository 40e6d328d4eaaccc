"""Triton without a GPU. Importing this package makes every kernel accept CPU tensors, and interpret them.

Only this package uses Triton's private names.
"""

import os

from hw_kernels.errors import UnavailableError
from hw_kernels.versions import untried_triton

# Every tested Triton fuses a multiply and an add by default. Triton 3.9 warns unless this variable is set.
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")

try:
    from hw_kernels.cpu import autotune, bounds, dispatch, numerics  # noqa: F401  (bounds: to see that it imports)

    numerics.repair()
    dispatch.install()
    autotune.install()
except (ImportError, AttributeError) as error:
    if line := untried_triton():
        raise UnavailableError(line) from error
    raise
