"""The imports that the fork server makes once, so that no child has to wait for them."""

import gc
from contextlib import suppress

from hw_kernels.errors import UnavailableError

with suppress(UnavailableError):  # the parent meets the same error, and reports it
    import hw_course.check.child  # noqa: F401
    from hw_kernels.cpu import compiler

    compiler.warm_up()

gc.freeze()  # a child's garbage collector skips all this, and so does not copy the memory that it shares
