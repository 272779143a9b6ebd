"""Bayesian bandits declared as PyMC models, with information ratios and regret bounds."""

import lazy_loader

__version__ = "0.3.0"

# PyMC, Numba and Matplotlib take seconds to import, so each name in __init__.pyi is loaded on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
