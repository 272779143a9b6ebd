"""Events over time. Start with `history`; `revisions` says which earlier events some new ones restate."""
