"""Requests and results, each analysis as a job, the job store and the file readers."""
