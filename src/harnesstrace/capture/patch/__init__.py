"""Observes libraries' functions, and carries the current span into threads and processes."""
