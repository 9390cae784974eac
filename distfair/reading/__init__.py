"""One reader for every table: files, then their formats, then clean columns."""
