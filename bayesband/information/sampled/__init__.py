"""Estimates from draws. The formulas are in `estimator`."""
