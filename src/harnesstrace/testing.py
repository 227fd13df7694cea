"""For tests of your own criteria."""
