"""The mathematics: arrays in, arrays out. It needs only torch, NumPy and Numba."""
