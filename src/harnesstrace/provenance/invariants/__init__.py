"""One module for each invariant. Each only finds violations: what excuses them is in `allowances`."""
