"""What an instructor hands out: a repository for the students, and an autograder for Gradescope.

Both hold this repository's code unchanged; the code detects that the answers are missing. `kit` chooses the files,
`pages` adapts the Markdown to those files, and `write` puts them in a folder or a zip.
"""
