"""Ops in MLX, written as array code."""
