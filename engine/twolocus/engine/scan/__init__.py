"""Testing every pair of many markers. Start at `analysis.scan_pairs`."""
