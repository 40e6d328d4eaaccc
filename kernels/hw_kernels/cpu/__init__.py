"""Triton without a GPU. Importing this package makes every kernel accept CPU tensors, and interpret them.

All use of Triton's private names stays in here.
"""

from hw_kernels.cpu import dispatch, numerics

numerics.repair()
dispatch.install()
