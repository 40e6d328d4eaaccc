"""Triton kernels, and the plans that put them into a model."""
