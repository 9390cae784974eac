"""Models: training, saving and loading them."""
