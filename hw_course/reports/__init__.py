"""A command's results, and the forms that they take: JSON, a spreadsheet, the terminal and a page."""
