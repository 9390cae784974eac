"""The job: what to evaluate, checked before any work starts."""
