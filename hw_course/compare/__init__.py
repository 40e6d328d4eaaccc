"""Swap one thing at a time into a baseline, to see which kernel costs time or accuracy, and in which layer."""
