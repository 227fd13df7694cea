"""Scores runs as they close, and hands each finding on once."""
