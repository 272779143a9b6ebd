"""Reads the PyMC graph and builds functions from it. The only package that touches PyTensor."""

from bayesband.errors import BayesbandError

try:
    import pymc  # noqa: F401
except (OSError, ValueError) as error:  # On import, PyTensor and ArviZ write to the home folder.
    raise BayesbandError(
        f"PyMC could not start ({error}). If the home folder is read-only, set HOME to one that can be written to"
    ) from error
