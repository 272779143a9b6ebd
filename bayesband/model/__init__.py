"""What a PyMC model means as a bandit.

`bandit.Bandit` is the public face, and `problem.Problem` the `core.Model` that `reading` takes from the graph.
`conjugacy` finds exact updates, `expectation` the mean `rewards`, and `density` the log posterior. `questions` refuses
a model that has two meanings, and `bambi` makes a model of a formula.
"""

import bayesband.graph  # noqa: F401  It explains a PyMC that cannot start.
