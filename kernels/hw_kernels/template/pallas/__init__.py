"""Made from `pallas` by `python -m hw_course.check.templates`."""
