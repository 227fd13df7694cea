"""Erases runs from the journal, its caches and the state of `watch`, beside the processes that use them."""
