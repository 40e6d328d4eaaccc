"""Made from `cuda` by `python -m hw_course.check.templates`."""
