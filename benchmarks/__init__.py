"""Each module with a `measure()` yields ratios. Run them with `python -m benchmarks`."""
