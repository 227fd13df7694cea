"""The scripted model: its scripts, its server, and each API's replies."""
