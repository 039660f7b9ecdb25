"""A result as figures, tables and a report. Nothing here knows any analysis."""
