"""Simulated data sets, and studies of how the analyses fare on them."""
