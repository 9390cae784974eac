"""What a run finds across all lists: exposure, and the exact optimum."""
