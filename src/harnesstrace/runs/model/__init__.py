"""The data model of a run, which criteria are given."""
