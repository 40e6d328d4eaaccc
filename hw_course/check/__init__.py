"""What a student works with: templates, hints, and a checker that names the likely mistake.

A student's code runs in a process of its own (`attempt`, under `launcher_rules`), which sends back only a `reply`.
The verdict is reached in another process (`examine`, `diagnose`). `exercise` is the record that all of them read.
"""
