"""Policies across users: one price for each provider, fitted over all users and added to each item's worth."""
