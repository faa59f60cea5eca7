"""Restaining as augmentation, the baselines that it is compared with, and restained copies of files."""
