"""From files, sheets and DataFrames to a `Table`. Start with `sources`."""
