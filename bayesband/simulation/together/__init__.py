"""Many runs of a model that is not conjugate, played together, so that one call of its graph serves them all.

The `player` takes the steps of `simulation.play` for a whole group of runs. Each run has its own clock: one whose
posterior needs renewing waits, until enough of them do. The `posteriors` are `particles` under SMC and `grids` under
quadrature, and a policy sees them through `beliefs`. `outcomes` gives what a gain sums over.

A run's numbers depend on its own streams alone, and not on its group.
"""
