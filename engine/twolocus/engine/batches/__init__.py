"""One analysis of many traits or pairs, as one job."""
