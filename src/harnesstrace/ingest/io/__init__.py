"""Finds files, and reads their bytes, records and lines."""
