"""P(A*), regret and information gain: from draws, and exactly."""
