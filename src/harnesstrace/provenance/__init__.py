"""Follows each piece of content from its origin to every place where it appears, and accounts for each difference.

`graph` builds the items and their edges. Six modules in `invariants` each find the violations of one invariant.
`allowances` has the evidence that excuses a violation, and `breaches` says how the others are reported.
"""
