"""Re-rankers, one to a module. To add one, copy far.py or equity.py.

docs/extending.md says what a module defines and may declare. Its docstring's first line explains it in reports.
"""
