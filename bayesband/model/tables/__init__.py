"""Each arm's outcome as a table of probabilities under some draws, for the information gain."""
