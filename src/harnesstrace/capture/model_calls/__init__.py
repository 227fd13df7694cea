"""Records requests to models and their replies."""
