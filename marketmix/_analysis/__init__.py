"""Questions that take more than one run, or more than the engine, to answer."""
