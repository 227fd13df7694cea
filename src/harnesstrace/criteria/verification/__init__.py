"""What a harness makes sure of before it reports success."""
