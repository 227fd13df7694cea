"""Compares two texts or structures."""
