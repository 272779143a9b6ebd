"""What the theorems need to know of a problem. Runs carry these facts, and `check_bound` derives each bound from them.

Start with `gather`. It looks at the `prior`, for the `classical` bound's constants and its `budget` of information, for
the `moments` behind the sharper bounds, and for the `least_regret` of any policy.
"""
