"""The course's labs: several ways to do one piece of work, each counted and, on a GPU, timed and checked."""
