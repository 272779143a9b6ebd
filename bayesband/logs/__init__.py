"""From a user's file to events.

`files` opens a `Table`. `reader` infers its `Schema` by the `guesses`, and gives a `Log`, whose `values` are parsed
strictly. `events` makes a bandit's events of that, and `deduplication` says which are new to a history. Wherever a log
has several readings, a `Question` is raised.
"""
