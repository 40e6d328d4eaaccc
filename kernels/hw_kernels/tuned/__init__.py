"""The fastest Triton that we can write. An op that has no file here comes from `example`.

Each file here is one op. Kernels that several ops share are in `common/`. Every tile size is in `common/tables.py`.
"""
