"""Means, intervals and tests: the summary, the decision, and comparisons between runs."""
