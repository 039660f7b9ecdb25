"""Genotype clustering as a job."""
