"""Says what a recording saw and what it did not, and the step that closes each gap."""
