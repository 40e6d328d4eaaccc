"""Made from `example` by `python -m hw_course.check.templates`."""
