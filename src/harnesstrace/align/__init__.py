"""Two views -> what was kept, lost, changed and added."""
