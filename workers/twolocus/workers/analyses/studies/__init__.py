"""Simulations and simulation studies as jobs."""
