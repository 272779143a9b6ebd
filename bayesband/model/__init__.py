"""Reads the PyMC graph and builds functions from it. The only package that touches PyTensor."""
