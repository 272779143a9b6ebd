"""Compilation, random numbers, special functions and signals. Nothing here knows of bandits."""
