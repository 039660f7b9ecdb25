"""`POST /v1/pair-scans`."""
