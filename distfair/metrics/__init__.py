"""Metrics per user, one to a module. To add one, copy recall.py, or mrr.py if it depends on a list's order.

docs/extending.md says what a module defines and may declare. Its docstring's first line explains it in reports.
"""
