"""Tests and estimates of two loci's effects in real data. Start at `stages`."""
