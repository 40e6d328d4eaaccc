"""Marking a class: from a folder of submissions to feedback, a gradebook and a leaderboard.

`work` finds each student's kernel files, `marking` checks and times them, and `records` saves the results. Points,
flags and ranks are computed from the records alone, so no kernel is run again when the points change.
"""
