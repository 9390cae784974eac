"""The run folder: its record, its lock, and opening it."""
