"""The queue and the store."""
