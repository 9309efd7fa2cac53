"""Drawing, from plain arrays and labels. Matplotlib is imported only once something is drawn."""
