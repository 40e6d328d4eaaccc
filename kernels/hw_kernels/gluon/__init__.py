"""Kernels in Gluon: Triton's compiler, with the layouts, the shared memory and the pipelines left to the author."""
