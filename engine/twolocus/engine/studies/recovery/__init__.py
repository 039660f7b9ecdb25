"""The power of the clustering methods, and their recovery of the truth."""
