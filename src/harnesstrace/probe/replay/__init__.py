"""Runs a harness again on a recorded run's replies and results."""
