"""A maker's books in compiled form, and the one function that fills an order."""
