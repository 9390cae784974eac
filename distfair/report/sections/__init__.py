"""The page's sections, one to a module."""
