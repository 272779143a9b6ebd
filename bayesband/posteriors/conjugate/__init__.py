"""Exact posteriors, with a file for each conjugate family.

Start with `family.Family`, which lists what a family provides. `posterior.Conjugate` holds a model's families, and
`families` has the kernels that work on any of them.
"""
