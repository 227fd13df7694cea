"""How many bugs that nobody chose does harnesstrace name? docs/accuracy.md has the method."""
