"""Kernels in Gluon. Gluon uses Triton's compiler, but you choose the layouts, shared memory and pipelines."""
