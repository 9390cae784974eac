"""Apply an exported policy to one request. Nothing here imports more than NumPy."""
