"""Every guess that goes into a log's schema.

In order: each column's role (`roles`, `sums`), what a row is (`rows`), which rows total others (`totals`), what tells
two rows of one arm apart (`keys`), and the rows that nothing does (`repeats`).
"""
