"""Classifiers: the methods of the comparison, their training, and prediction."""
