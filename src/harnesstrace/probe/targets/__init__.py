"""Starts and drives the harness that is probed."""
