"""`Translator` and its two generators, for use, and the shipped weights."""
