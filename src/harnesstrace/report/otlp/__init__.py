"""Findings for a backend: as spans, as evaluation events and as metrics. No recorded text goes with them."""
