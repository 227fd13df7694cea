"""The one settings file: recording, policy, gates, judge and contracts.

Nothing is imported here, since a recording process must not pay for the tables that only analysis reads.
"""
