"""Proved bounds on regret, and the check of runs against them. `docs/theory/` has the proofs.

`theorems` lists them all. Each is an object with its `conditions`:

| Module | Its bounds |
|---|---|
| `ratios` | √(T·Γ·H(A*)), for each proved Γ (Russo and Van Roy, 2016) |
| `rare` | For rare and heavy-tailed rewards |
| `width` | From how fast independent arms' posteriors narrow |
| `stale` | With batches and delays |
| `linear`, `drifting` | For very many actions, and under drift |
| `any_policy` | For approximate inference, or any other policy |
| `lower` | What no policy can beat |

`constants` measures the facts that they need, `runs` reads those back, and `judgement` holds the runs against one
`theorem`. `ladder` measures the steps of the classical proof, `self_check` tests the posterior, and `check` puts it
all in a `report`, which `display` and `details` write out.
"""
