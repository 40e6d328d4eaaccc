"""Correct kernels of all qualities, on which predicted times are compared with measured times."""
