"""How results look in a terminal, on a page, as JSON, as frames and in plots."""
