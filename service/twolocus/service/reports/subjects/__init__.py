"""What to show of each kind of result."""
