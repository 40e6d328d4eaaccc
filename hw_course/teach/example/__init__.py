"""The worked answers to the first steps."""
