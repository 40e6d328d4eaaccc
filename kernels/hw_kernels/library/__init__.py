"""Each op as a PyTorch user would write it, with cuBLAS, SDPA and PyTorch's own kernels. This is the rival to beat.

No op here reads a tensor on the host, so a whole decode step can be one CUDA graph. In a graph, even the smallest
launch costs about 2 µs, so each op makes as few calls as it can.

The only fusions here are `attention`, `route` and `moe_map`. The other fusions run as their parts. So when you lay your
own norm or product over this backend, nothing changes except that one op.
"""
