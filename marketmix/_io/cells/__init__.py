"""A file's cells as text, numbers and times."""
