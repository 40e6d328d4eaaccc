"""What the fork server does once, so that no exercise's process has to wait for it."""

from contextlib import suppress

from hw_kernels.errors import UnavailableError

with suppress(UnavailableError):  # the command's own process meets the same error, and reports it
    import hw_course.check.isolation  # noqa: F401
    from hw_kernels.cpu import compiler

    compiler.warm_up()
