"""The parts of a model's graph: its parameters, contexts, outcomes and observed data."""
