"""The data table, the identity of its images, its splits and its batches."""
