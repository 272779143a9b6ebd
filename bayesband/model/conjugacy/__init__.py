"""Finds exact updates in a model's graph. Whatever is in doubt counts as not conjugate.

Start with `blocks.read_conjugacy`, which tries each family's `pattern.Pattern`. The updates themselves are in
`posteriors.conjugate`.
"""
