"""Kernels in JAX Pallas, written as for a TPU and interpreted on the CPU."""
