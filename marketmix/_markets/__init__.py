"""`Market`: a maker that takes orders and keeps a ledger."""
