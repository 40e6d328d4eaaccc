"""The fastest Triton that we can write, laid over `example`.

A file here is one op. The kernels that several ops share are in `common/`, and `common/tables.py` has every tile size.
"""
