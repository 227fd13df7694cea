"""Finds the functions behind a request's tools, and watches them while their calls are open."""
