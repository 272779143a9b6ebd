"""A model's log posterior density, and the hierarchy that gives it better coordinates."""
