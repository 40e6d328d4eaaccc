"""Ops in cuTile, NVIDIA's tile language: a kernel loads and stores whole tiles of arrays, and never sees a pointer."""
