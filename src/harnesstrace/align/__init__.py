"""Compares two views of a value, and reports what was kept, lost, changed and added."""
