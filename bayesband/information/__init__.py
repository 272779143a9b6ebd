"""What is known of the best action A*, and what a pull would tell about it (Russo and Van Roy, 2016).

    α(a) = P(A* = a)                                  the chance of being best
    Δ(a) = E[μ_A* - μ_a]                              the expected regret
    g(a) = I(A*; Y_a) = Σ_b α(b)·KL(P(Y_a | A* = b) ‖ P(Y_a))      the gain

A policy that plays a with the chance π(a) has Δ_t = Σ π·Δ, I_t = I(A*; (A_t, Y_t)) = Σ π·g, and the information
ratio Γ_t = Δ_t²/I_t.

| Module | Its job |
|---|---|
| `assess` | Chooses between the two kinds of `assessment` |
| `exact` | Integrals, for independent arms, conjugate or on a grid |
| `sampled` | Estimates from draws |
| `belief`, `dataset`, `summary`, `stopping` | An assessment as policies and users see it |
"""
