"""The one loop, and backtests on it. It names no plugin."""
