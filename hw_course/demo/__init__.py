"""The demo: four pages over the functions that the commands call.

Only `app` and `pages` know Streamlit, and they only lay things out. Models and kernels run in a process of their own
(`worker`, `workshop`). `launcher/` is the repository's demo.py and its settings again, for a wheel to carry.
"""
