"""Speed, as a ratio to a peer in the same run. `python -m benchmarks [name ...]`"""

import os

# One core each: this must be set before numpy loads, and the peers inherit it.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
