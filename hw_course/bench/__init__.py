"""The benchmark: accuracy and speed of a plan, in a whole model."""
