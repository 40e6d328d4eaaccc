"""Answer many requests at once. Read request.py, step.py, example/schedule.py and server.py, in that order."""
