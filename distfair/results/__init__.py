"""The run folder: writing it, resuming it, summarising it and opening it."""
