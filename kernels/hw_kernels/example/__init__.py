"""The worked answers: ordinary Triton, one idea a file, and nothing that only one card can do."""
