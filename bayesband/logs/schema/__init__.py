"""Every guess about what a log means.

In order: each column's role (`roles`, `sums`), what a row is (`rows`), which rows total others (`totals`), and what
tells two rows of one arm apart (`keys`). The headers that they know are in `names`.
"""
