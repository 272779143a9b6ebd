"""Checks of the fit, of the prior and of confounding. Each gives a `Finding` where it fails.

They are worked out for a report or a verdict, so a live round pays nothing for them.
"""
