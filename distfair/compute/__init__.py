"""Array steps and compiled loops, for the CPU and for GPUs."""
