"""What a PyMC model means as a bandit.

`bandit.Bandit` is the public face, and `problem.Problem` the `core.Model` that is read from the graph. Its parts are
the `parameters`, `contexts`, `outcomes`, `rewards` and `evidence`. `conjugacy` finds exact updates, `expectation` the
mean rewards, and `density` the log posterior.
"""

import bayesband.graph  # noqa: F401  It explains a PyMC that cannot start.
