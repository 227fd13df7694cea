"""What a harness did in some scenarios or conversations, and how that has changed."""
