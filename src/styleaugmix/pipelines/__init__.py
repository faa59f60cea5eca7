"""The commands that turn files into files."""
