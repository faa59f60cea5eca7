"""Restaining as augmentation, its warps and losses, and the baselines that it is compared with."""
