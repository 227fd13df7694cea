"""Finds the function behind a tool by following the call's arguments, and watches it without touching it.

`open_calls` starts a `search.Search` for each reply that has calls. `contexts` says which code may see that search.
`monitoring` (Python 3.12 and later) or `profiling` (3.11) tells it of each function that is entered.
"""
