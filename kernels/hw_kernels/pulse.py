"""A count that rises while work goes on, so that a slow run can be told from a run that is stuck."""

beats = 0


def beat() -> None:
    """Called for each op, and for each program of an interpreted kernel."""
    global beats
    beats += 1
