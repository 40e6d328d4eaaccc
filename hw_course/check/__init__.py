"""The student's loop: templates, hints, and a checker that names the bug.

A student's code runs in a process of its own (`attempt`, under `conduct`), which hands back only tensors and notes.
The verdict is reached here, in another (`examine`, `diagnose`).
"""
