"""Interaction tests as a job, and conversions and power, which answer at once."""
