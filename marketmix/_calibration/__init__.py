"""Quantiles of a forecast's own errors, for intervals and for calibrating `auto`."""
