"""The data table, where it comes from, and how it is served in batches."""
