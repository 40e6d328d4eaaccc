"""Made from `mlx` by `python -m hw_course.check.templates`."""
