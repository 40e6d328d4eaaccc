"""What an instructor hands out: a repository for the students, and an autograder for Gradescope.

Both hold the clone's own code, unchanged, which notices that its answers are absent. `kit` chooses the files, `pages`
fits the Markdown to them, and `write` puts them in a folder or a zip.
"""
