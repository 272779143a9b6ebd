"""Bambi's models as bandits. Start at `translation`; `design` encodes rows. Only these two import Bambi."""
