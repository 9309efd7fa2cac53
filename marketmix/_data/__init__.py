"""Forecasts as checked arrays, and the times at which they and their outcomes became known."""
