"""Celery carries tasks to the workers; the store decides what is still to do."""
