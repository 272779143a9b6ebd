"""Integrals for independent conjugate arms. The formulas are in `independent`."""
