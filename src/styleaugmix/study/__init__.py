"""Questions asked of classifiers: which method is best, and how much a model leans on stain."""
