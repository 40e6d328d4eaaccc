"""Made from `gluon` by `python -m hw_course.check.templates`."""
