"""Layout, and nothing else: a file for each page, and the parts that they share."""
