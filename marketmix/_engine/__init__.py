"""The one loop behind backtests and live learners. It names no plugin."""
