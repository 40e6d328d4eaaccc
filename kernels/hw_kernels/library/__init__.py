"""Each op as a PyTorch user would write it, with cuBLAS, SDPA and PyTorch's own kernels. This is the rival to beat."""
