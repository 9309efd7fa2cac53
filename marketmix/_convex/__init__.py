"""Compiled convex analysis that learners and markets share."""
