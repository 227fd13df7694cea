"""Our own span: how it is started, placed in a run, and given its content."""
