"""From a table and its `Schema` to `Forecasts`, and from combined forecasts to tables."""
