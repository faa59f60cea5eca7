"""What everything shares: errors, image types at the edges, randomness, settings and versioned records."""
