"""What is in doubt about an experiment. It is worked out for a report, so a live round pays nothing.

`findings` has the quick checks behind every report's warnings. `Agent.checks` adds the slower ones: `spread`,
`conflict` and `sensitivity`.
"""
