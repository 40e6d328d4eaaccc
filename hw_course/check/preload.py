"""What the fork server does once, so that no exercise's process has to wait for it."""

import hw_course.check.isolation  # noqa: F401
from hw_kernels.cpu import compiler

compiler.warm_up()
