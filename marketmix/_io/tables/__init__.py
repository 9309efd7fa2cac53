"""Long and wide tables of forecasts: what each column means, and how results are written."""
