"""Links requests into conversations, within a run and across runs."""
