"""Allelic-penetrance models as a job."""
