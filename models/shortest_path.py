"""The quickest way across a square lattice, by steps right and down, where each edge's time is log-normal.

Use it as a pattern for routes: only the edges on the path taken are seen. A path has `stages` edges, and the lattice
names them itself, so `arms` is not used. After Russo and others, "A Tutorial on Thompson Sampling" (2018).
"""

import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(arms: list[str], stages: int = 20, sigma: float = 1, noise: float = 1) -> bb.Bandit:
    side, odd = divmod(stages, 2)
    if odd or side < 1:
        raise bb.ModelError(f"stages={stages} must be an even number, from 2 up")
    nodes = [(row, column) for row in range(side + 1) for column in range(side + 1)]
    edges = {f"{r},{c} right": ((r, c), (r, c + 1)) for r, c in nodes if c < side}
    edges |= {f"{r},{c} down": ((r, c), (r + 1, c)) for r, c in nodes if r < side}
    sigma, noise = aligned(sigma, list(edges)), aligned(noise, list(edges))
    with pm.Model(coords={"edge": list(edges)}) as model:
        # So an edge takes 1 on average, and exp(log_time + noise²/2) once that is known.
        log_time = pm.Normal("log_time", -(sigma**2 + noise**2) / 2, sigma, dims="edge")
        pm.LogNormal("time", log_time, noise, dims="edge")
    return bb.Bandit(
        model, goal="min", feedback="semi", actions=bb.Paths(edges.values(), nodes[0], nodes[-1])
    )
