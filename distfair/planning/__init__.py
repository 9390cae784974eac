"""From a job, its users and its model to a plan: the cells and the metrics, and what they will cost."""
