"""Searches for the smallest scenarios that break a harness."""
