"""Reads what a harness says in its own words, such as that it cut a result."""
