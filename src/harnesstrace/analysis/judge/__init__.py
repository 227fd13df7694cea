"""Asks a model to decide what a rule cannot."""
