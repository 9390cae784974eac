"""Progress, and tables as text."""
