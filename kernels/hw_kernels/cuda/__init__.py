"""Kernels in CUDA C. You write the code of one thread, and NVRTC compiles it at the first launch."""
