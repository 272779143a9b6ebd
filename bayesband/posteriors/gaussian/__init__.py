"""Gaussian approximations on the unconstrained scale: what they share, Laplace's, and ADVI."""
