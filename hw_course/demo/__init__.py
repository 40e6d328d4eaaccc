"""The demo: four pages over the functions that the commands call.

Only `app` and `pages` know Streamlit, and they only lay things out. Models and kernels run in a child process
(`worker`, `workshop`). `launcher/` holds a copy of the repository's demo.py and its settings, for the wheel.
"""
