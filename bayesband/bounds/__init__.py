"""Proved bounds on regret, and the check of runs against them.

The classical one is E[Regret] ≤ √(T·Γ·H(A*)), where Γ is at least the information ratio Γ_t = Δ_t²/I_t of every round
(Russo and Van Roy, 2016). `theorems` has each proved Γ. `judgement` holds runs against any theorem, `ladder` measures
the steps of the proof, and `check` puts both in a `report`.
"""
