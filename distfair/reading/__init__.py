"""One reader for every table: find its files, open their formats, choose the columns, and clean batches of rows."""
