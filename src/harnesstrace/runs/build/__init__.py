"""Builds a run from its spans."""
