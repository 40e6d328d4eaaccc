"""The imports that the fork server makes once, so that no child has to wait for them."""

from contextlib import suppress

from hw_kernels.errors import UnavailableError

with suppress(UnavailableError):  # the parent meets the same error, and reports it
    import hw_course.check.child  # noqa: F401
    from hw_kernels.cpu import compiler

    compiler.warm_up()
