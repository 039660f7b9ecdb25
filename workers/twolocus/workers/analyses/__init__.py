"""Each analysis as a job: its request, its result, and its chunks."""
