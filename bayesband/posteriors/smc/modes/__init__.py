"""Modes that tempering misses. Local moves stay in the mode where they are.

So a `schedule` calls for a `review` now and then. That looks for `conflict` between the prior and the data, makes a
`search` for other modes with `mean_field` fits, and weighs them with `jumps`.
"""
