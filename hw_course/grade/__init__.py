"""Marking a class: from a folder of submissions to feedback, a gradebook and a leaderboard.

`work` finds each student's kernel files, `marking` examines them, and `records` keeps what came of it. Points,
flags and ranks are worked out from the records alone, so a change to the points needs nothing to be run again.
"""
