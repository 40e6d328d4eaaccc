"""Answer many requests at once. Read request.py, scheduler.py and server.py, in that order."""
