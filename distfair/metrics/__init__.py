"""Metrics per user, one to a module. To add one, copy recall.py.

`measure(tally, users)` returns [users, cells], with NaN where the metric is undefined; that becomes null.
`BETTER` is "higher" or "lower", and the first line of the module's docstring explains the metric in reports.
"""
