"""The worked answers. They use ordinary Triton, show one idea per file, and need no feature of a particular GPU."""
