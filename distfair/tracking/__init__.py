"""MLflow keeps a copy of each run. The run folder is the record."""
