"""How results look in a terminal, in a notebook, as JSON and as frames."""
