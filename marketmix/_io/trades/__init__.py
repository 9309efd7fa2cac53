"""Logs of real trades, read by a schema as forecasts are."""
