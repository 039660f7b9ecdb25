"""Testing every pair of many markers. Start at `stages`."""
