"""The kinds of file and folder that become a table."""
