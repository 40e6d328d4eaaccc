"""CUDA C: the code of one thread, compiled by NVRTC when it is first launched."""
