"""Turns verdicts into scores, attribution, replanning, gates and comparisons."""
