"""Everything that an analysis needs, from files to reports. It knows nothing of HTTP, Redis or Celery."""
