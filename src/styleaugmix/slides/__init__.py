"""Whole slides: reading them, finding their tissue, tiling them, and writing them as pyramids."""
