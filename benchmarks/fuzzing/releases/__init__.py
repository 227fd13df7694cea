"""Bugs of past releases of frameworks, which their makers have since mended."""
