"""The first steps, in pure Python, and what `hw explain` shows."""
