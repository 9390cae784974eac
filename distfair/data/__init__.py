"""From the tables that a job names to the users that it evaluates."""
