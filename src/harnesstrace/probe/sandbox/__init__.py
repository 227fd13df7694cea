"""Keeps a probed agent from the network and from the user's files."""
