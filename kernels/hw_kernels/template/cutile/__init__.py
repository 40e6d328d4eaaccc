"""Made from `cutile` by `python -m hw_course.check.templates`."""
