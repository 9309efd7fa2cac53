"""Seeded traders against market makers."""
