"""A finished job as figures, tables and a report."""
