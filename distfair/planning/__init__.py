"""From a job, its users and its model to the cells to evaluate."""
