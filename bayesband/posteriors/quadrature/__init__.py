"""Exact posteriors for independent arms with one continuous parameter each, under any prior and any likelihood.

Start with `grid`, which holds one arm's density in cells that follow it. `arm` evaluates the model on a grid, and
`posterior` is the product over the arms. `means` gives the distribution of each arm's mean reward. Under drift,
`filter` predicts each grid from the one before.
"""
