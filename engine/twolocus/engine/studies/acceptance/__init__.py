"""Simulating from one model, to see which penetrance models the data accept."""
