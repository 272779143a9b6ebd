"""Each arm's expected reward given the parameters, μ_a(θ) = E[R_a | θ].

Start with `ExpectedReward`. It takes the most exact method that works:

| Module | Method |
|---|---|
| `distributions` | The formula for one distribution's mean |
| `linearity` | Sums of outcomes, and products of independent ones |
| `conditioning` | Splits any other reward into cases, and hands what is left to one of the last three |
| `summation` | A sum over the joint values of whole outcomes |
| `integration` | A sum or quadrature over one scalar outcome |
| `simulation` | An average over simulated pulls, which alone is approximate; it is refused where its error can decide |
"""

from bayesband.model.expectation.reward import ExpectedReward

__all__ = ["ExpectedReward"]
