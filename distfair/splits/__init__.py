"""Which interactions are history and which are truth. Each split looks at one user at a time."""
