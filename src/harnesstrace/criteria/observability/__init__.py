"""Whether the model, and the people who run it, can tell what happened."""
