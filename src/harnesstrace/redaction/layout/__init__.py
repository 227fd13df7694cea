"""Finds the secrets whose name is not right before them: in tables, sentences and nested values."""
