"""Divides an analysis among processes or machines."""
