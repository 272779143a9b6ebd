"""Which theorem covers a problem, and the check of runs against it."""
