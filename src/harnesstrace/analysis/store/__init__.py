"""What is kept about traces between the steps of an analysis, and between analyses."""
