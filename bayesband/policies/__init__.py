"""From a belief to an action. A policy is one file, and one entry in `catalogue.POLICIES`.

Start with `thompson`. `base.Strategy` says what any policy can do.
"""
