"""The provocations, and what they are made of."""
