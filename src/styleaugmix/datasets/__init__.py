"""Public data sets, their downloads, and the synthetic sample."""
