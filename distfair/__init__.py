"""A distributed batch evaluator of fairness in recommendations."""

__version__ = "0.1.0"
