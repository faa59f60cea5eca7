"""Training a classifier, by any method and under any protocol."""
