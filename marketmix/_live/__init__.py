"""Learners and streams that take rounds as they come, and the state that they save."""
