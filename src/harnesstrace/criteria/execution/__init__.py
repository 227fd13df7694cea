"""What the model is told of the commands that it runs."""
