"""Data sets to download or to analyse."""
