"""A posterior, a policy and a history.

`agent.Agent` is the public face: it checks arguments, and labels results. Its state is an `Experiment`, which keeps
the `history`, runs its `diagnosis`, and chooses and learns through a `Learner`, as a simulated run does. A `Shared`
experiment keeps its history in a database. `comparison` sets arms against a control, and `offpolicy` judges another
policy on the same history.
"""
