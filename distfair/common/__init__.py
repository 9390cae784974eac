"""Plumbing that every stage shares."""
