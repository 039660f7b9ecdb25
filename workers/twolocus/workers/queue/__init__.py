"""Celery wakes the workers; the store decides what is still to do, and whose turn it is."""
