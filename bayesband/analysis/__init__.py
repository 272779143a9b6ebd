"""What is read from a posterior and its history: comparisons, the timeline, off-policy estimates, InferenceData."""
