"""Feature files, ours and those of TRIDENT, CLAM and STAMP, and tables of them."""
