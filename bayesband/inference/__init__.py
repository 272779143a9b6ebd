"""Posteriors behind one small protocol: a file for each conjugate family and each engine."""
