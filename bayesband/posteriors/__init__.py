"""The engines: each keeps a `core.Posterior` in its own way. `engines` chooses among them.

| Module | The posterior is |
|---|---|
| `conjugate` | Exact, as the parameters of conjugate families |
| `enumeration` | Exact, as weights on every value that θ can take |
| `quadrature` | Exact, as a grid for each of some independent arms |
| `smc` | Weighted particles, which MCMC moves renew |
| `nuts`, `gaussian` | Weighted draws from a fit, which is made again when the weights grow uneven |
"""
