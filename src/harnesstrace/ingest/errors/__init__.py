"""What can be wrong with a file, and how that is reported."""
