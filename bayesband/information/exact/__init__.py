"""Integrals for independent arms: `independent` for conjugate ones, and `tabulated` for those on a grid."""
