"""Finds the tools' functions by name in a probed process, so that stubs can take their place.

Nothing here runs while an agent is only recorded: it reads the whole heap, and changes functions' code.
"""
